import { join } from 'node:path';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { proxyFor } from '../../src/net/outgoing-proxy.js';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { onCleanup, tempDir } from '../support/cleanup.js';
import { run } from '../support/processes.js';
import * as relay from '../support/relay.js';
import { toolset } from '../support/toolsets.js';
import { askAsBridge, askAsKubectl, kubeconfigOf, startEcho, startProxy, startSocksProxy } from './clients.js';

const go = await toolset('go');

/** To Go, 0.0.0.0 is no loopback address, yet with no proxy it reaches the test's own server. */
const SETTINGS = [
  [{ HTTPS_PROXY: 'http://PROXY' }, true],
  [{ HTTPS_PROXY: 'PROXY' }, true],
  [{ HTTPS_PROXY: 'HTTP://PROXY/' }, true],
  [{ HTTPS_PROXY: 'http://ann:p%40ss@PROXY' }, true],
  [{ HTTPS_PROXY: 'ann:pass@PROXY' }, true],
  [{ HTTPS_PROXY: 'SECURE' }, true],
  [{ HTTPS_PROXY: 'SOCKS' }, true],
  [{ https_proxy: 'PROXY' }, true],
  [{ HTTPS_PROXY: 'PROXY', https_proxy: 'SOCKS' }, true],
  [{ HTTPS_PROXY: '', https_proxy: 'PROXY' }, true],
  [{ HTTP_PROXY: 'PROXY', ALL_PROXY: 'PROXY' }, false],
  [{ HTTPS_PROXY: 'not a url' }, undefined],
  [{ HTTPS_PROXY: 'PROXY' }, false, '127.0.0.1'],
  [{ HTTPS_PROXY: 'PROXY' }, false, 'localhost'],
  [{ HTTPS_PROXY: 'PROXY', NO_PROXY: '*' }, false],
  [{ HTTPS_PROXY: 'PROXY', NO_PROXY: 'a.example, 0.0.0.0 ,' }, false],
  [{ HTTPS_PROXY: 'PROXY', no_proxy: '0.0.0.0/8' }, false],
  [{ HTTPS_PROXY: 'PROXY', NO_PROXY: '10.0.0.0/8,::/0', no_proxy: '*' }, true],
  [{ HTTPS_PROXY: 'PROXY', NO_PROXY: '0.0.0.0:PORT' }, false],
  [{ HTTPS_PROXY: 'PROXY', NO_PROXY: '0.0.0.0:1' }, true],
  [{ HTTPS_PROXY: 'PROXY', NO_PROXY: 'a.example 0.0.0.0' }, true],
];

describe('beside kubectl', () => {
  const seen = [];
  let words, ca;
  beforeAll(async () => {
    ca = await createCa('ca');
    const leaf = await issueLeaf(ca, { commonName: 's', hosts: ['127.0.0.1', '0.0.0.0', 'localhost'] });
    words = {
      PORT: new URL((await startEcho(leaf)).url).port,
      PROXY: new URL(await startProxy(seen)).host,
      SECURE: await startProxy(seen, leaf),
      SOCKS: await startSocksProxy(seen),
    };
  });

  test.each(SETTINGS)('with %j, the use of a proxy is %s (%#)', async (setting, isProxied, host = '0.0.0.0') => {
    const fill = (value) => value.replace(/PORT|PROXY|SECURE|SOCKS/, (word) => words[word]);
    const env = Object.fromEntries(Object.entries(setting).map(([name, value]) => [name, fill(value)]));
    const dir = tempDir();
    const config = kubeconfigOf(
      { server: `https://${host}:${words.PORT}`, 'certificate-authority': 'ca' },
      { token: 't' },
    );
    await writeFiles(dir, { ca: ca.cert, config: JSON.stringify(config) });
    const theirs = [await askAsKubectl(join(dir, 'config'), env), new Set(seen.splice(0))];
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    onCleanup(() => vi.unstubAllEnvs());
    expect([await askAsBridge(join(dir, 'config')), new Set(seen.splice(0))]).toEqual(theirs);
    expect([theirs[0], theirs[1].size > 0]).toEqual(
      isProxied === undefined ? ['refused', false] : [{ authorization: ['Bearer t'] }, isProxied],
    );
  });
});

test.each([
  ['CONNECT', startProxy],
  ['SOCKS', startSocksProxy],
])('relayed requests go through a %s proxy, over both versions of HTTP', async (_, start) => {
  const seen = [];
  const { url } = await relay.startServer(({ httpVersion }, response) => response.end(httpVersion));
  const { read } = await relay.relayTo(url, { cluster: { 'proxy-url': await start(seen) } });
  expect([await read(), await read({ hasNoEnd: true }), seen.length]).toEqual(['1.1', '2.0', 2]);
});

/** It only asks Go's library, and connects to nothing. */
const GO_PROGRAM = `package main
import ("fmt"; "net/http"; "os")
func main() {
  for _, url := range os.Args[1:] {
    request, _ := http.NewRequest("GET", url, nil)
    proxy, _ := http.ProxyFromEnvironment(request)
    fmt.Println(url, proxy != nil)
  }
}`;

test("names in NO_PROXY are read as by Go's library", async () => {
  const dir = tempDir();
  await writeFiles(dir, { 'main.go': GO_PROGRAM });
  expect(await run(go('go'), ['build', '-o', 'ask', 'main.go'], { cwd: dir })).toMatchObject({ status: 0 });
  const hosts =
    'corp.example a.corp.example A.Corp.Example:8443 notcorp.example bücher.example 10.1.2.3 [fd00::1] [fd00::1]:8443 [::1] 127.9.9.9 a.localhost';
  const urls = hosts.split(' ').map((host) => `https://${host}`);
  const lists =
    'corp.example .corp.example *.corp.example *corp.example CORP.example:8443 corp.example:443 https://corp.example corp.example. bücher.example example 10.0.0.0/8 10.0.0.0/33 .2.3 10.* fd00::/8 fd00:0::1 [fd00::1]:8443 [fd00::1] 0.0.0.0/0 :443 x,*';
  for (const NO_PROXY of lists.split(' ')) {
    const env = { HTTPS_PROXY: '127.0.0.1:1', NO_PROXY };
    const ours = urls.map((url) => `${url} ${proxyFor(new URL(url), env) !== undefined}\n`);
    expect(ours.join(''), NO_PROXY).toBe((await run(join(dir, 'ask'), urls, { env })).stdout);
  }
});
