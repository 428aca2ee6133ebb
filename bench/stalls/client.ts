import { readFileSync } from 'node:fs';
import { connect, type ClientHttp2Session } from 'node:http2';
import { join } from 'node:path';

export function tlsOf(dir: string): { ca: Buffer; cert: Buffer; key: Buffer } {
  const read = (name: string): Buffer => readFileSync(join(dir, 'pki', name));
  return { ca: read('ca.crt'), cert: read('apiserver.crt'), key: read('apiserver.key') };
}

export function connectTo(dir: string, port: number): ClientHttp2Session {
  const options = { ...tlsOf(dir), maxSessionMemory: 2048, peerMaxConcurrentStreams: 10_000 };
  return connect(`https://127.0.0.1:${port}`, options).on('error', () => undefined);
}

export interface Reply {
  /** 0 if the stream was reset. */
  status: number;
  text: string;
}

export function post(session: ClientHttp2Session, path: string, body: string | Buffer): Promise<Reply> {
  return new Promise((resolve) => {
    const reply = { status: 0, text: '' };
    const stream = session.request({ ':method': 'POST', ':path': path });
    stream.on('response', (headers) => (reply.status = headers[':status'] ?? 0));
    stream.on('data', (chunk) => (reply.text += chunk));
    stream.on('error', () => undefined);
    // Node's client never closes a stream whose reply came while it was still waiting to send.
    for (const event of ['end', 'close']) stream.on(event, () => resolve(reply));
    stream.end(body);
  });
}

export function accessReview(spec: object, attributes: object = {}): string {
  const resourceAttributes = { verb: 'list', resource: 'pods', namespace: 'shop', ...attributes };
  return JSON.stringify({
    apiVersion: 'authorization.k8s.io/v1',
    kind: 'SubjectAccessReview',
    spec: { ...spec, resourceAttributes },
  });
}
