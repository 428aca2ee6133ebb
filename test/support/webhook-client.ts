import { readFileSync } from 'node:fs';
import { connect } from 'node:http2';
import { join } from 'node:path';
import { onCleanup } from './cleanup.js';

export const tokenReview = (token, { version = 'v1', audiences = undefined } = {}) => ({
  apiVersion: `authentication.k8s.io/${version}`,
  kind: 'TokenReview',
  spec: { token, audiences },
});

export const accessReview = (spec, version = 'v1') => ({
  apiVersion: `authorization.k8s.io/${version}`,
  kind: 'SubjectAccessReview',
  spec,
});

/** The apiserver's TLS options, from a folder that init wrote. */
export function apiserverTls(dir) {
  const read = (name) => readFileSync(join(dir, 'pki', name));
  return { ca: read('ca.crt'), cert: read('apiserver.crt'), key: read('apiserver.key') };
}

/** Calls the webhooks over HTTP/2, as the apiserver does. */
export class WebhookClient {
  constructor(url, tls) {
    this.url = url;
    this.tls = tls;
    onCleanup(() => this.session?.destroy());
  }

  open(path, headers = {}) {
    if (!this.session || this.session.closed || this.session.destroyed) {
      this.session = connect(this.url, { ...this.tls, maxSessionMemory: 2048, peerMaxConcurrentStreams: 100_000 }).on(
        'error',
        () => undefined,
      );
    }
    const stream = this.session.request({ ':method': 'POST', ':path': path, ...headers });
    const reply = new Promise((resolve, reject) => {
      let head;
      let text = '';
      stream.on('response', (received) => (head = received));
      stream.setEncoding('utf8').on('data', (chunk) => (text += chunk));
      stream.on(
        'end',
        () =>
          head && resolve({ code: head[':status'], headers: head, text, json: text ? JSON.parse(text) : undefined }),
      );
      stream.on('error', reject).on('close', () => head || reject(new Error('the stream closed with no reply')));
    });
    return { stream, reply };
  }

  post(path, body, headers) {
    const { stream, reply } = this.open(path, headers);
    if (!stream.writableEnded)
      stream.end(typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body));
    return reply;
  }

  /** The reply's status. */
  async authenticate(token, options) {
    return (await this.post('/authenticate', tokenReview(token, options))).json.status;
  }

  /** allow, deny, no_opinion or failure. */
  async decide(user, resourceAttributes = { verb: 'get', resource: 'pods' }, groups = []) {
    const { code, json } = await this.post('/authorize', accessReview({ user, groups, resourceAttributes }));
    if (code !== 200) return 'failure';
    return json.status.allowed ? 'allow' : json.status.denied ? 'deny' : 'no_opinion';
  }
}
