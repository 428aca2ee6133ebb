import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect as connectHttp2 } from 'node:http2';
import { request as httpsRequest } from 'node:https';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { connect as connectTls } from 'node:tls';
import { freePort } from '../../src/net/listen.js';
import { initProxy } from '../../src/setup/init.js';
import { renderKubeconfig } from '../../src/setup/kubeconfig.js';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { onCleanup, tempDir } from './cleanup.js';
import { serveOnLoopback } from './http-server.js';
import { LocalBridge } from './local-bridge.js';

export const STATIC = { builtin: 'static', config: { tokens: 'tokens.csv', rules: 'rules.yaml' } };
export const bearer = (token) => ({ authorization: `Bearer ${token}` });

/** A proxy on a folder that `init --proxy` wrote, with clients for each version of HTTP. */
export class TestProxy extends LocalBridge {
  static async prepare() {
    const [dir, port, probePort] = [tempDir(), await freePort(), await freePort()];
    await initProxy({ dir, port, probePort, hosts: ['127.0.0.1'], force: false });
    return new this({ dir, port, probePort, tls: { ca: readFileSync(join(dir, 'pki/ca.crt')) } });
  }

  configure({ proxy, ...config } = {}) {
    return this.write({
      'bridge.yaml': {
        version: 1,
        proxy: {
          listen: `127.0.0.1:${this.port}`,
          tls: { cert: 'pki/proxy.crt', key: 'pki/proxy.key' },
          kubeconfig: 'upstream.kubeconfig',
          ...proxy,
        },
        probes: { listen: `127.0.0.1:${this.probePort}` },
        admin: { socket: 'admin.sock' },
        decisionLog: { file: 'decisions.jsonl' },
        plugins: { local: STATIC },
        authentication: [{ plugin: 'local' }],
        authorization: [{ plugin: 'local' }],
        ...config,
      },
    });
  }

  /** Over HTTP/1.1. The target and the headers' values go as they are. It resolves once the headers have come. */
  async stream1(target, { method = 'GET', headers = {}, body = undefined } = {}) {
    const request = httpsRequest({
      host: '127.0.0.1',
      port: this.port,
      path: target,
      method,
      headers,
      maxHeaderSize: 1 << 20,
      ...this.tls,
    });
    onCleanup(() => request.destroy());
    const [response] = await once(request.on('error', () => undefined).end(body && Buffer.from(body)), 'response');
    return { code: response.statusCode, headers: response.headers, stream: response };
  }

  async stream2(target, { method = 'GET', headers = {}, body = undefined } = {}) {
    if (!this.session || this.session.closed || this.session.destroyed) {
      this.session = connectHttp2(this.url, { ...this.tls, maxSendHeaderBlockLength: 1 << 20 }).on(
        'error',
        () => undefined,
      );
    }
    const stream = this.session.request(
      { ':method': method, ':path': target, ...headers },
      { endStream: body === undefined },
    );
    if (body !== undefined) stream.end(body);
    const [head] = await once(
      stream.on('error', () => undefined),
      'response',
    );
    return { code: head[':status'], headers: head, stream };
  }

  /** A whole reply. */
  async send(target, { version = 2, ...options } = {}) {
    const { stream, ...reply } = await (version === 1 ? this.stream1(target, options) : this.stream2(target, options));
    const text = String(await buffer(stream));
    return { ...reply, text, json: text.startsWith('{') ? JSON.parse(text) : undefined };
  }

  /** A TLS connection for requests that no client would make. `received` grows as bytes arrive. */
  async raw(text = '', options = {}) {
    const socket = connectTls({ host: '127.0.0.1', port: this.port, ...this.tls, ...options });
    onCleanup(() => socket.destroy());
    const closed = new Promise((resolve) => socket.on('error', () => undefined).on('close', resolve));
    await Promise.race([closed, new Promise((resolve) => socket.on('secureConnect', resolve))]);
    const peer = { socket, closed, received: '' };
    socket.on('data', (chunk) => (peer.received += chunk.toString('latin1'))).write(text, 'latin1');
    return peer;
  }

  /** A kubeconfig that leads through the proxy. */
  async kubeconfig(token) {
    const name = `${Buffer.from(token).toString('hex').slice(-32)}.kubeconfig`;
    await this.write({
      [name]: renderKubeconfig({ server: this.url, caFile: join(this.dir, 'pki/ca.crt'), user: { token } }),
    });
    return join(this.dir, name);
  }
}

/** A proxy before a server that records what it gets, and answers as `upstream.handle` says. The token "ann" logs in. */
export async function startProxyBeforeMock({
  config = {},
  files = {},
  user = { tokenFile: 'proxy.token' },
  env = {},
  kind = TestProxy,
} = {}) {
  const ca = await createCa('cluster');
  const upstream = {
    ca,
    requests: [],
    handle: (request, response) => request.resume().on('end', () => response.end('{}')),
    /** Answers when the proxy asks about its own rights, which a scrape or `status` can make it do at any time. */
    review: (_, response) => response.writeHead(201).end('{"status":{"allowed":true}}'),
  };
  const serve = (request, response) => {
    const isOwnReview = request.url.includes('/selfsubject') && !request.headers['audit-id'];
    if (isOwnReview) return upstream.review(request.resume(), response);
    upstream.requests.push(request);
    upstream.handle(request, response);
  };
  const tls = {
    ...(await issueLeaf(ca, { commonName: 'apiserver', hosts: ['127.0.0.1'] })),
    ca: ca.cert,
    maxHeaderSize: 1 << 20,
  };
  const { server, url } = await serveOnLoopback(serve, { ...tls, requestCert: true, rejectUnauthorized: false });
  server.on('upgrade', (request, socket) => {
    onCleanup(() => socket.destroy());
    upstream.requests.push(request);
    upstream.upgrade(
      request,
      socket.on('error', () => undefined),
    );
  });
  const proxy = await kind.prepare();
  await proxy.write({
    'cluster.crt': ca.cert,
    'proxy.token': 'token-a',
    'tokens.csv': 'ann,ann,1,dev',
    'upstream.kubeconfig': {
      clusters: [{ name: 'c', cluster: { server: url, 'certificate-authority': 'cluster.crt' } }],
      users: [{ name: 'u', user }],
      contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
      'current-context': 'c',
    },
    ...(typeof files === 'function' ? await files(ca) : files),
  });
  await proxy.configure(config);
  await proxy.start(env);
  return { proxy, upstream: Object.assign(upstream, { server }) };
}

export const upgradeTo = (protocol, more = '') =>
  `GET /api/v1/namespaces/a/pods/b/exec HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ann\r\nConnection: Upgrade\r\nUpgrade: ${protocol}\r\n\r\n${more}`;
export const SWITCHED = 'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n';
