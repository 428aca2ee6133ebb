/** Which headers cross the proxy, and what it reads from those that do not. */
import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { fromHeaderValue, fromIdentityHeaders, IMPERSONATE } from './identity-headers.js';
import { Refusal } from './refusal.js';

export const MAX_HEADER_BYTES = 256 * 1024;
export const MAX_HEADER_LINES = 2048;

const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|http2-settings)$/;
/** Who is calling and from where is the proxy's to say. So is the framing, and `Expect` would make Node re-encode headers. */
const SET_BY_PROXY =
  /^(:.*|authorization|x-remote-.*|x-forwarded-.*|forwarded|x-real-ip|audit-id|host|content-length|expect)$/;
const BEARER_PROTOCOL = 'base64url.bearer.authorization.k8s.io.';
const PROTOCOL_HEADER = 'sec-websocket-protocol';

export interface ClientHeaders {
  /** Those that go on to the apiserver, by their names in lower case. */
  passed: Map<string, string[]>;
  token: string | undefined;
  /** Whom `--as` names. */
  actAs: UserInfo | undefined;
}

function listItems(values: readonly string[] | string | undefined): string[] {
  return [values ?? []].flat().flatMap((value) => value.split(',').map((item) => item.trim()));
}

export function readBearerToken(authorization: string = ''): string | undefined {
  return /^bearer ([^ ]+)/i.exec(authorization)?.[1];
}

/** Browsers cannot set a WebSocket's headers, so Kubernetes also takes a token as a subprotocol. It must go no further. */
function takeProtocolToken(passed: Map<string, string[]>): string | undefined {
  if (!passed.has(PROTOCOL_HEADER)) return undefined;
  const protocols = listItems(passed.get(PROTOCOL_HEADER));
  const others = protocols.filter((protocol) => !protocol.toLowerCase().includes(BEARER_PROTOCOL));
  if (others.length > 0) passed.set(PROTOCOL_HEADER, [others.join(', ')]);
  else passed.delete(PROTOCOL_HEADER);
  const encoded = protocols.find((protocol) => protocol.startsWith(BEARER_PROTOCOL))?.slice(BEARER_PROTOCOL.length);
  return encoded && Buffer.from(encoded, 'base64url').toString('latin1');
}

/** Reads `rawHeaders`, because Node's `headers` joins repeated lines with commas, which a group's name may hold. */
export function readClientHeaders(rawHeaders: readonly string[]): ClientHeaders {
  if (rawHeaders.length > 2 * MAX_HEADER_LINES)
    throw new Refusal(431, `the request has over ${MAX_HEADER_LINES} headers`);
  const passed = new Map<string, string[]>();
  const identity = new Map<string, string[]>();
  const withheld = new Map<string, string[]>();
  for (let at = 0; at < rawHeaders.length; at += 2) {
    const name = rawHeaders[at]?.toLowerCase() ?? '';
    const value = rawHeaders[at + 1] ?? '';
    const into = name.startsWith(IMPERSONATE)
      ? identity
      : HOP_BY_HOP.test(name) || SET_BY_PROXY.test(name)
        ? withheld
        : passed;
    const values = into.get(name);
    if (values) values.push(value);
    else into.set(name, [value]);
  }
  const protocolToken = takeProtocolToken(passed);
  for (const name of listItems(withheld.get('connection'))) passed.delete(name.toLowerCase());
  const token = readBearerToken(withheld.get('authorization')?.[0]) ?? protocolToken;
  return { passed, token: token ? fromHeaderValue(token) : undefined, actAs: fromIdentityHeaders(identity) };
}

/** The headers of the apiserver's reply that go on to the client. */
export function endToEndHeaders(headers: IncomingHttpHeaders): OutgoingHttpHeaders {
  const named = listItems(headers.connection?.toLowerCase());
  return Object.fromEntries(
    Object.entries(headers).filter(([name]) => !HOP_BY_HOP.test(name) && !named.includes(name)),
  );
}

/** The value of a `Warning` header, which Kubernetes' clients print. */
export function toWarning(text: string): string {
  return `299 - ${JSON.stringify(text.replace(/[^ -~]/g, '?'))}`;
}
