import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { packageFile } from '../../src/support/package-files.js';
import { TestBridge } from '../support/bridge.js';
import { socketAddress } from '../support/plugins.js';
import { CLI, run, startNode } from '../support/processes.js';
import { buildRelease, RELEASES } from '../support/released.js';

describe.each(RELEASES)('what release %s wrote or offered', (commit) => {
  let release;
  beforeAll(async () => {
    release = await buildRelease(commit);
  }, 600_000);

  /** Runs a bridge on the release's files and plugin, and returns what a user of it can see. */
  async function observe(cli) {
    const bridge = await TestBridge.initWith(release.cli);
    expect((await run(process.execPath, [cli, 'check', '--config', bridge.configFile])).status).toBe(0);
    bridge.child = await startNode([cli, 'serve', '--config', bridge.configFile]);
    await bridge.ready();

    const endpoint = socketAddress();
    await startNode([join(release.dir, 'test/support/fixtures/team.mjs'), endpoint]);
    const config = parse(readFileSync(bridge.configFile, 'utf8'));
    config.plugins.team = { endpoint };
    for (const section of ['authentication', 'authorization']) config[section].push({ plugin: 'team' });
    await bridge.write({ 'bridge.yaml': config, 'tokens.csv': 'a-token,ann,1,ops' });
    await expect.poll(async () => (await bridge.authenticate('a-token')).authenticated).toBe(true);
    await expect.poll(() => bridge.decide('jane', { verb: 'get', resource: 'pods' }, ['dev'])).toBe('allow');
    const answers = [
      await bridge.authenticate('jane-1'),
      await bridge.authenticate('a-token'),
      await bridge.authenticate('nobody'),
      await bridge.decide('jane', { verb: 'get', resource: 'secrets' }, ['dev']),
      await bridge.decide('bob'),
    ];
    return { answers, metrics: (await bridge.probe('/metrics')).text.match(/^# TYPE .*/gm) };
  }

  test("today's bridge answers as it did, on the files of its init and with a plugin on its SDK", async () => {
    const [before, now] = [await observe(release.cli), await observe(CLI)];
    expect(now.answers).toEqual(before.answers);
    expect(now.answers[0].user.username).toBe('jane');
    expect(now.metrics).toEqual(expect.arrayContaining(before.metrics));
  });

  test.each(['sdk', 'conformance'])('every export of its %s is still there', async (name) => {
    const script = `console.log(JSON.stringify(Object.keys(await import('kube-auth-bridge/${name}'))))`;
    const exportsIn = async (cwd) =>
      JSON.parse((await run(process.execPath, ['--input-type=module', '-e', script], { cwd })).stdout);
    expect(await exportsIn(packageFile())).toEqual(expect.arrayContaining(await exportsIn(release.dir)));
  });
});
