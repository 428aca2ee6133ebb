import 'reflect-metadata';
import { webcrypto } from 'node:crypto';
import { Pkcs10CertificateRequest, X509CertificateGenerator } from '@peculiar/x509';
import { HealthImplementation } from 'grpc-health-check';
import { loadContract } from '../../src/conformance/connection.js';
import { startRawPlugin } from '../support/plugins.js';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const caKeys = await webcrypto.subtle.generateKey(ALGORITHM, false, ['sign', 'verify']);
const contract = loadContract({ defaults: true, longs: Number });

export const GOOD_TOKEN = `e30.${Buffer.from(JSON.stringify({ exp: Math.floor(Date.now() / 1000) + 3600 })).toString('base64url')}.c2lnbmF0dXJl`;

export async function certificateFor(publicKey = caKeys.publicKey) {
  return (
    await X509CertificateGenerator.create({
      subject: 'CN=a',
      issuer: 'CN=b',
      publicKey,
      signingKey: caKeys.privateKey,
      signingAlgorithm: ALGORITHM,
    })
  ).toString('pem');
}

export async function signPem(pem) {
  try {
    const csr = new Pkcs10CertificateRequest(pem);
    return (await csr.verify()) ? { outcome: 1, certificate: await certificateFor(csr.publicKey) } : { outcome: 2 };
  } catch {
    return { outcome: 2 };
  }
}

const DECIDE = {
  authenticate: ({ token }) => (token === GOOD_TOKEN ? { outcome: 1, user: { username: 'ann' } } : { outcome: 2 }),
  enrich: ({ lookup }) => (lookup === 'conformance-user' ? { outcome: 1, groups: ['dev'] } : { outcome: 2 }),
  authorize: ({ resource }) => ({ decision: resource?.labelSelector[0]?.operator === 'In' ? 1 : 3 }),
  sign: ({ request }) => signPem(request),
};
const SERVICES = {
  authenticate: 'AuthenticatorService',
  enrich: 'EnricherService',
  authorize: 'AuthorizerService',
  sign: 'SignerService',
};

/**
 * A plugin on bare grpc-js that keeps the whole contract, but for its flaws. A flaw named for a role replaces a
 * response; `batch` and `end` replace what a stream does; `describe`, `watch` and `health` replace those calls.
 */
export async function startReferencePlugin(flaws = {}) {
  const PluginService = {
    Describe: (_, reply) =>
      reply(
        null,
        flaws.describe?.() ?? {
          name: 'reference',
          capabilities: { authenticateStream: true, enrichStream: true, authorizeStream: true },
        },
      ),
    Watch: flaws.watch ?? ((stream) => stream.write({ revision: '1' })),
  };
  const extend = (server) => {
    new HealthImplementation({ '': flaws.health ?? 'SERVING' }).addToServer(server);
    for (const [role, service] of Object.entries(SERVICES)) {
      const [unary, batched] = Object.values(contract[`kubeauth.plugin.v1.${service}`]);
      const handle = async (call, reply) => {
        const request = unary.requestDeserialize(call.request);
        const response = await DECIDE[role](request);
        reply(null, (await flaws[role]?.(request, response, call)) || response);
      };
      server.register(unary.path, handle, unary.responseSerialize, (bytes) => bytes, 'unary');
      if (!batched || flaws.noStreams) continue;
      const serve = (stream) => {
        stream.on('end', flaws.end ?? (() => stream.end()));
        stream.on('data', (batch) => {
          const results = batch.calls.map(({ header: { id }, request }) =>
            request ? { id, response: DECIDE[role](request) } : { id, failure: { code: 3 } },
          );
          stream.write({ results: flaws.batch?.(results, batch, stream) ?? results });
        });
      };
      server.register(batched.path, serve, batched.responseSerialize, batched.requestDeserialize, 'bidi');
    }
  };
  return (await startRawPlugin({ PluginService }, { extend })).address;
}
