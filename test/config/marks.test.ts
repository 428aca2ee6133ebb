import { join } from 'node:path';
import { expect, test } from 'vitest';
import * as z from 'zod';
import { findRestartSections, loadConfig } from '../../src/config/load.js';
import { local, omitMarked, reloads } from '../../src/config/marks.js';
import { policyHashOf } from '../../src/runtime/policy-hash.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { tempDir } from '../support/cleanup.js';

const tls = { cert: 'c', key: 'k' };
const BASE = {
  version: 1,
  server: { tls: { ...tls, clientCA: 'ca' } },
  proxy: { tls },
  plugins: { a: { endpoint: '127.0.0.1:1' }, unused: { endpoint: '127.0.0.1:2' } },
  authentication: [{ plugin: 'a' }],
};
const plugins = { get: () => ({ client: { status: () => ({ revision: 'r' }) } }) };

/** The base with one key set, in a folder of its own or in `dir`. */
async function load(dir, path = 'version', value = 1) {
  const settings = structuredClone(BASE);
  const keys = path.split('.');
  keys.slice(0, -1).reduce((at, key) => (at[key] ??= {}), settings)[keys.at(-1)] = value;
  await writeFiles(dir, { 'bridge.yaml': JSON.stringify(settings) });
  const file = join(dir, 'bridge.yaml');
  const config = await loadConfig(file);
  return { config, hash: policyHashOf({ config, plugins }, file) };
}

test.each([
  ['cluster', 'prod', 'changes', []],
  ['authentication.0.groupPrefix', 'sso:', 'changes', []],
  ['plugins.a.timeout', '1s', 'changes', []],
  ['limits.token', 100, 'changes', []],
  ['cache.maxTtl', '1s', 'changes', []],
  ['proxy.tokenPassthrough', true, 'changes', []],
  ['proxy.recheckLogin', true, 'changes', []],
  ['plugins.a.endpoint', '127.0.0.1:3', 'keeps', []],
  ['plugins.unused.timeout', '1s', 'keeps', []],
  ['limits.reviewsInFlight', 5, 'keeps', []],
  ['log.level', 'debug', 'keeps', []],
  ['proxy.limits.connections', 5, 'keeps', []],
  ['proxy.listen', '127.0.0.1:4', 'keeps', ['proxy']],
  ['proxy.idleTimeout', '1s', 'keeps', ['proxy']],
  ['server.bodyTimeout', '1s', 'keeps', ['server']],
  ['probes.listen', '127.0.0.1:5', 'keeps', ['probes']],
  ['admin.socket', 'a.sock', 'keeps', ['admin']],
])('%s: %j %s the policy hash, and needs a restart of %j', async (path, value, effect, sections) => {
  const dir = tempDir();
  const before = await load(dir);
  const after = await load(dir, path, value);
  expect(after.hash === before.hash ? 'keeps' : 'changes').toBe(effect);
  expect(findRestartSections(before.config, after.config)).toEqual(sections);
});

test('a key with no mark counts for both', () => {
  const schema = z.object({ old: local(reloads(z.string())), added: z.object({ key: z.string() }).optional() });
  const value = { old: 'a', added: { key: 'b' } };
  for (const mark of ['local', 'reloads']) expect(omitMarked(mark, schema, value)).toEqual({ added: { key: 'b' } });
});
