import { constants, generateKeyPairSync, sign } from 'node:crypto';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { serveOnLoopback } from './http-server.js';

const DISCOVERY = '/.well-known/openid-configuration';

/** A signing key: RSA for a number of bits, ECDSA for the name of a curve. */
export function createKey(kid, kind: number | string = 'P-256') {
  const { privateKey, publicKey } =
    typeof kind === 'number'
      ? generateKeyPairSync('rsa', { modulusLength: kind })
      : generateKeyPairSync('ec', { namedCurve: kind });
  const alg = typeof kind === 'number' ? 'RS256' : `ES${kind.slice(2).replace('521', '512')}`;
  return { kid, alg, privateKey, jwk: { ...publicKey.export({ format: 'jwk' }), kid, use: 'sig' } };
}

let rsa;
/** One RSA key for a whole test file, since they are slow to make. */
export const rsaKey = () => (rsa ??= createKey('k1', 2048));

export const encodePart = (value) =>
  Buffer.from(typeof value === 'string' ? value : JSON.stringify(value)).toString('base64url');

/** Signs whatever it is given, however wrong, and shares no code with the verifier. A string payload is taken as JSON. */
export function signJwt(payload, key, header = {}) {
  const { alg } = { alg: key.alg, ...header };
  const input = `${encodePart({ alg, kid: key.kid, ...header })}.${encodePart(payload)}`;
  const signature = sign(`sha${/\d{3}$/.exec(alg)?.[0] ?? 256}`, Buffer.from(input), {
    key: key.privateKey,
    dsaEncoding: 'ieee-p1363',
    ...(alg?.startsWith('PS') && {
      padding: constants.RSA_PKCS1_PSS_PADDING,
      saltLength: constants.RSA_PSS_SALTLEN_DIGEST,
    }),
  });
  return `${input}.${signature.toString('base64url')}`;
}

export const nowSeconds = () => Math.floor(Date.now() / 1000);

export const authenticationConfig = (...jwt) => ({
  apiVersion: 'apiserver.config.k8s.io/v1',
  kind: 'AuthenticationConfiguration',
  jwt,
});

/** An HTTPS server on loopback, with a CA of its own unless one is given. */
export async function startHttps(handler, authority = undefined) {
  authority ??= await createCa('provider-ca');
  const leaf = await issueLeaf(authority, { commonName: 'provider', hosts: ['127.0.0.1'] });
  const { url } = await serveOnLoopback(handler, leaf);
  return { url, ca: authority.cert, authority };
}

/**
 * An OIDC provider on loopback. Every path under its URL is an issuer too, with the same keys. Tests change `keys`,
 * `status` and `routes` (handlers by path) as they go, and read `requests`.
 *
 * @example
 * const provider = await startProvider();
 * const files = { 'authn.yaml': authenticationConfig(provider.entry()) };
 * const token = provider.token({ sub: 'ann' });
 */
export async function startProvider({ keys = [rsaKey()], status = 200, authority = undefined } = {}) {
  const server = await startHttps((request, response) => {
    const path = request.url;
    provider.requests.push({ path, headers: request.headers });
    if (provider.routes[path]) return provider.routes[path](request, response);
    if (provider.status !== 200) return response.writeHead(provider.status).end();
    const json = (body) =>
      response
        .writeHead(200, { 'content-type': 'application/json', 'cache-control': 'max-age=86400' })
        .end(JSON.stringify(body));
    if (path === '/keys') return json({ keys: provider.keys.map(({ jwk }) => jwk) });
    if (!path.endsWith(DISCOVERY)) return response.writeHead(404).end();
    json({ issuer: server.url + path.slice(0, -DISCOVERY.length), jwks_uri: `${server.url}/keys` });
  }, authority);

  const provider = {
    ...server,
    keys,
    status,
    routes: {},
    requests: [],
    count: (path) => provider.requests.filter((request) => request.path === path).length,
    claims: (claims = {}) => ({ iss: server.url, aud: 'k8s', sub: 'u1', exp: nowSeconds() + 3600, ...claims }),
    /** Valid unless `claims` says otherwise; an undefined claim is left out. */
    token: (claims = {}, key = provider.keys[0], header = {}) => signJwt(provider.claims(claims), key, header),
    /** An item of `jwt`: audience k8s, the username from sub, and groups with the prefix "oidc:". */
    entry: ({ issuer = {}, claimMappings = {}, ...rest } = {}) => ({
      issuer: { url: server.url, certificateAuthority: server.ca, audiences: ['k8s'], ...issuer },
      claimMappings: {
        username: { claim: 'sub', prefix: '' },
        groups: { claim: 'groups', prefix: 'oidc:' },
        ...claimMappings,
      },
      ...rest,
    }),
  };
  return provider;
}
