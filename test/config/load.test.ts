import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadConfig } from '../../src/config/load.js';
import { formatAddress, parseAddress } from '../../src/net/address.js';
import { formatDuration, parseDurationMs } from '../../src/support/duration.js';
import { tempDir } from '../support/cleanup.js';
import { runCli } from '../support/processes.js';

const HEAD = 'version: 1\nserver:\n  tls: {cert: c, key: k, clientCA: ca}\n';

function save(content) {
  const file = join(tempDir(), 'bridge.yaml');
  writeFileSync(file, content);
  return file;
}

test('defaults apply and paths start at the file, however it was saved', async () => {
  const file = save(
    `\ufeff${HEAD}\nplugins:\n  constructor: {endpoint: "unix:p.sock"}\nauthorization: [{plugin: constructor}]\n`.replaceAll(
      '\n',
      '\r\n',
    ),
  );
  const config = await loadConfig(file);
  expect(config.server.tls.cert).toBe(join(file, '../c'));
  expect(config.plugins.get('constructor')).toMatchObject({
    endpoint: [{ path: join(file, '../p.sock') }],
    timeout: 2000,
  });
  expect(config.authorization).toEqual([
    { plugin: 'constructor', may: ['allow', 'deny'], onFailure: 'error', mode: 'enforce' },
  ]);
});

test.each([
  ['plugins: {}\nauthorisation: []', ':5: unknown key "authorisation"; the nearest known key is "authorization"'],
  ['plugins: {}\n__proto__: {}', ':5: unknown key "__proto__"'],
  ['', 'plugins: is required'],
  ['plugins: {}\nplugins: {}', ':5: not valid YAML'],
  ['plugins:\n  a: {endpoint: "unix:///a", timeout: 2}', ':5: plugins.a.timeout: write a duration with a unit'],
  [
    'plugins:\n  a: {endpoint: "dns:///auth.example.com:1"}',
    ':5: plugins.a.endpoint: is not on loopback, so it needs tls',
  ],
  ['plugins:\n  a: {endpoint: "http://localhost:1"}', 'is not an address; write unix:///path'],
  ['plugins:\n  a: {}', ':5: plugins.a: needs exactly one of builtin and endpoint'],
  ['plugins:\n  "a b": {builtin: static}', ':5: plugins["a b"]: a name has up to 63'],
  [
    'plugins:\n  a:\n    builtin: static\n    config:\n      token: t',
    ':8: plugins.a.config: unknown key "token"; the nearest known key is "tokens"',
  ],
  [
    'plugins:\n  local: {builtin: static, config: {tokens: t}}\nauthorization:\n  - plugin: locl',
    ':7: authorization[0].plugin: "locl" is not under plugins; the nearest name is "local"',
  ],
  [
    'plugins:\n  local: {builtin: static, config: {tokens: t}}\nauthorization:\n  - plugin: local',
    '"local" can only authenticate with this config',
  ],
  ['plugins: {}\nauthorization:\n', ':5: authorization: Invalid input: expected array'],
])('a mistake is reported with its line and its fix (%#)', async (text, message) => {
  await expect(loadConfig(save(HEAD + text))).rejects.toThrow(message);
});

test('a file that is too large, empty or not UTF-8 is refused by name', async () => {
  await expect(loadConfig(save(Buffer.alloc(17 << 20, ' ')))).rejects.toThrow('over the limit');
  await expect(loadConfig(save('\n'))).rejects.toThrow('is empty');
  await expect(loadConfig(save(Buffer.from(`\ufeff${HEAD}`, 'utf16le')))).rejects.toThrow('save it as UTF-8');
});

test('serve stops on a bad configuration with status 1 and no stack', async () => {
  const file = save(`${HEAD}plugins: {}\n`);
  expect(await runCli(['serve', '--config', file])).toMatchObject({
    status: 1,
    stderr: `kube-auth-bridge: ${join(file, '../c')}: no such file; create it or correct the path\n`,
  });
  expect((await runCli(['serve'])).status).toBe(2);
});

test('durations and addresses read back as they are written', () => {
  fc.assert(fc.property(fc.nat(), (ms) => parseDurationMs(formatDuration(ms)) === ms));
  expect(['1h2m3.5s', '500µs', '5', 's', '1s ', '-1s'].map(parseDurationMs)).toEqual([
    3_723_500,
    0.5,
    undefined,
    undefined,
    undefined,
    undefined,
  ]);
  const address = fc.record({ host: fc.oneof(fc.domain(), fc.ipV4(), fc.ipV6()), port: fc.nat(65535) });
  fc.assert(
    fc.property(address, (value) => void expect(parseAddress(`dns:///${formatAddress(value)}`)).toEqual(value)),
  );
});
