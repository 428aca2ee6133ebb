import 'reflect-metadata';
import { randomBytes, randomUUID, webcrypto } from 'node:crypto';
import { Pkcs10CertificateRequestGenerator, type Extension } from '@peculiar/x509';
import type { Case } from '../config/cases.js';
import type { PluginUnderTest } from './check.js';

export const USER = { username: 'conformance-user', uid: '1', groups: ['conformance', 'system:authenticated'] };
export const GET_PODS = { verb: 'get', apiVersion: 'v1', resource: 'pods', namespace: 'default', name: 'web' };

export function access(resource: object, user: object = USER): object {
  return { requestId: 'conformance', user, resource };
}

export function lookUp(lookup: string): object {
  return { requestId: 'conformance', user: { ...USER, username: lookup }, lookup, username: lookup };
}

export function randomToken(): string {
  return randomBytes(24).toString('base64url');
}

/** An author's case as proto-loader encodes it. */
export function caseRequest({ question }: Case): object {
  if ('authenticate' in question) return question.authenticate;
  const { user } = question.authorize;
  return { ...question.authorize, user: user && { ...user, extra: Object.fromEntries(user.extra) } };
}

export async function signRequest(signerName: string, extensions: Extension[] = []): Promise<object> {
  const signingAlgorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await webcrypto.subtle.generateKey(signingAlgorithm, false, ['sign', 'verify']);
  const csr = await Pkcs10CertificateRequestGenerator.create({
    name: 'CN=kube-auth-bridge-conformance',
    keys,
    extensions,
    signingAlgorithm,
  });
  return {
    requestId: 'conformance',
    csrUid: randomUUID(),
    name: 'conformance',
    signerName,
    request: `${csr.toString('pem')}\n`,
    usages: ['digital signature', 'client auth'],
    duration: { seconds: 600 },
    requester: USER,
  };
}

export async function createSamples(
  cases: readonly Case[],
  signerName: string,
  lookups: readonly string[],
): Promise<PluginUnderTest['samples']> {
  const own = (role: string): object[] =>
    cases.filter(({ question, expect }) => role in question && expect !== 'failure').map(caseRequest);
  return {
    authenticate: [
      { requestId: 'conformance', token: randomToken(), audiences: ['https://kubernetes.default.svc'] },
      ...own('authenticate'),
    ],
    enrich: [lookUp(USER.username), ...lookups.map(lookUp)],
    authorize: [
      access(GET_PODS),
      access({
        verb: 'delete',
        apiGroup: 'apps',
        apiVersion: 'v1',
        resource: 'deployments',
        namespace: 'prod',
        name: 'web',
      }),
      { requestId: 'conformance', user: USER, nonResource: { verb: 'get', path: '/version' } },
      ...own('authorize'),
    ],
    sign: [await signRequest(signerName)],
  };
}
