import { HttpClient, type HttpReply } from '../../net/http-client.js';

const TIMEOUT_MS = 10_000;
const MAX_REPLY_BYTES = 8 * 1024 * 1024;
const MAX_REDIRECTS = 10;
const MAX_CONNECTIONS = 16;
const REDIRECTS = [301, 302, 303, 307, 308];

/** GETs from an identity provider, over HTTPS only, bounded in size and time. */
export class ProviderClient {
  private readonly http: HttpClient;

  constructor(ca: string | undefined) {
    this.http = new HttpClient({ tls: ca ? { ca } : {}, maxConnections: MAX_CONNECTIONS });
  }

  /** Follows redirects. The bearer token goes only to the first URL's origin. */
  async get(first: string, signal: AbortSignal, bearer?: string | null): Promise<HttpReply> {
    const deadline = Date.now() + TIMEOUT_MS;
    let url = new URL(first);
    const { origin } = url;
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      if (url.protocol !== 'https:') throw new Error(`${url.protocol}//${url.host} is not HTTPS`);
      const reply = await this.http.send({
        url: url.href,
        headers: {
          'user-agent': 'kube-auth-bridge',
          ...(bearer && url.origin === origin && { authorization: `Bearer ${bearer}` }),
        },
        timeoutMs: redirects === 0 ? TIMEOUT_MS : Math.max(1, deadline - Date.now()),
        maxBytes: MAX_REPLY_BYTES,
        signal,
      });
      const { location } = reply.headers;
      if (!REDIRECTS.includes(reply.status) || typeof location !== 'string') return reply;
      url = new URL(location, url);
    }
    throw new Error(`${origin}: over ${MAX_REDIRECTS} redirects`);
  }

  close(): void {
    this.http.close();
  }
}
