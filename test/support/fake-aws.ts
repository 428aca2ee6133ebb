import { createHmac, hash } from 'node:crypto';
import { text as readBody } from 'node:stream/consumers';
import { Sha256 } from '@aws-crypto/sha256-js';
import { SignatureV4 } from '@smithy/signature-v4';
import { serveOnLoopback } from './http-server.js';

export const ACCOUNT = '111122223333';
export const CLUSTER_ID = 'test-cluster';
export const STS_HOST = 'sts.us-west-2.amazonaws.com';
export const iam = (resource, account = ACCOUNT) => `arn:aws:iam::${account}:${resource}`;
export const session = (role, name = 's', account = ACCOUNT) => `arn:aws:sts::${account}:assumed-role/${role}/${name}`;

export const encodeToken = (url) => `k8s-aws-v1.${Buffer.from(url).toString('base64url')}`;
export const decodeToken = (token) => Buffer.from(token.slice('k8s-aws-v1.'.length), 'base64url').toString();

const escape = (text) =>
  encodeURIComponent(text).replace(/[!'()*]/g, (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`);
const toQuery = (pairs) => pairs.map(([name, value]) => `${escape(name)}=${escape(value)}`).join('&');

/** A token as clients make it, signed by the AWS SDK's signer. */
export async function signToken(credentials, { cluster = CLUSTER_ID, host = STS_HOST, signingDate = new Date() } = {}) {
  const signer = new SignatureV4({ service: 'sts', region: 'us-west-2', credentials, sha256: Sha256 });
  const { query } = await signer.presign(
    {
      method: 'GET',
      protocol: 'https:',
      hostname: host,
      path: '/',
      query: { Action: 'GetCallerIdentity', Version: '2011-06-15' },
      headers: { host, 'x-k8s-aws-id': cluster },
    },
    { expiresIn: 60, signingDate },
  );
  return encodeToken(`https://${host}/?${toQuery(Object.entries(query))}`);
}

/** Signature Version 4 of a presigned GET, worked out from the request as it arrived. */
function signatureOf(request, query, secret) {
  const signed = query.get('X-Amz-SignedHeaders');
  const scope = query.get('X-Amz-Credential').split('/').slice(1);
  const canonical = [
    request.method,
    request.url.split('?')[0],
    toQuery([...query].filter(([name]) => name !== 'X-Amz-Signature').sort(([a], [b]) => (a < b ? -1 : 1))),
    signed
      .split(';')
      .map((name) => `${name}:${request.headers[name]}\n`)
      .join(''),
    signed,
    hash('sha256', ''),
  ].join('\n');
  const text = ['AWS4-HMAC-SHA256', query.get('X-Amz-Date'), scope.join('/'), hash('sha256', canonical)].join('\n');
  return [...scope, text]
    .reduce((key, part) => createHmac('sha256', key).update(part).digest(), `AWS4${secret}`)
    .toString('hex');
}

/** An HTTP server on loopback that keeps its `requests` and counts its `connections`. */
export async function startLoopback(handle) {
  const fake = { requests: [], connections: 0 };
  const { server, url } = await serveOnLoopback(async (request, response) => {
    request.text = await readBody(request);
    request.form = new URLSearchParams(request.text);
    fake.requests.push(request);
    await handle(request, response);
  });
  server.on('connection', () => fake.connections++);
  return Object.assign(fake, { url });
}

export const stsError = (response, status, Code, Message = '') =>
  response.writeHead(status).end(JSON.stringify({ Error: { Code, Message, Type: 'Sender' }, RequestId: 'r' }));

/** An STS that checks signatures. While `override` is set, that function answers in its place. */
export async function startSts() {
  const principals = new Map();
  const sts = await startLoopback((request, response) => {
    if (sts.override) return sts.override(request, response);
    if (request.form.get('Action') === 'AssumeRole') {
      return response.end(`<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ASSUMED</AccessKeyId>
        <SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
        </Credentials></AssumeRoleResult></AssumeRoleResponse>`);
    }
    const query = new URL(request.url, sts.url).searchParams;
    const known = principals.get(query.get('X-Amz-Credential')?.split('/')[0]);
    if (!known || (query.get('X-Amz-Security-Token') ?? undefined) !== known.credentials.sessionToken) {
      return stsError(response, 403, 'InvalidClientTokenId');
    }
    if (query.get('X-Amz-Signature') !== signatureOf(request, query, known.credentials.secretAccessKey)) {
      // The real one too quotes the request.
      return stsError(response, 403, 'SignatureDoesNotMatch', `The canonical string was ${request.url}`);
    }
    if (request.headers.accept !== 'application/json') return response.end('<GetCallerIdentityResponse/>');
    response.end(JSON.stringify({ GetCallerIdentityResponse: { GetCallerIdentityResult: known.identity } }));
  });

  /** New credentials, of which STS will say that they are `arn`. */
  const credentialsFor = (arn, { id = 'AIDAEXAMPLE', sessionToken = undefined } = {}) => {
    const credentials = {
      accessKeyId: `KEY${principals.size}`,
      secretAccessKey: `secret/${principals.size}`,
      sessionToken,
    };
    const UserId = arn.includes(':assumed-role/') ? `${id}:${arn.split('/').at(-1)}` : id;
    principals.set(credentials.accessKeyId, {
      credentials,
      identity: { Account: arn.split(':')[4], Arn: arn, UserId },
    });
    return credentials;
  };
  const tokenFor = (arn, options) => signToken(credentialsFor(arn, options), options);
  return Object.assign(sts, { credentialsFor, tokenFor });
}

/** An EC2 that answers DescribeInstances, filtered by instance id, from a Map of private DNS names. */
export function startEc2(names, nextError = () => undefined) {
  return startLoopback(({ form }, response) => {
    const isKnown = form.get('Action') === 'DescribeInstances' && form.get('Filter.1.Name') === 'instance-id';
    const code = isKnown ? nextError() : 'InvalidAction';
    if (code) {
      return response.writeHead(400).end(`<Response><Errors><Error><Code>${code}</Code></Error></Errors></Response>`);
    }
    const items = [...form]
      .filter(([key, id]) => key.startsWith('Filter.1.Value.') && names.has(id))
      .map(([, id]) => `<item><instanceId>${id}</instanceId><privateDnsName>${names.get(id)}</privateDnsName></item>`);
    response.end(`<DescribeInstancesResponse><reservationSet><item><instancesSet>${items.join('')}</instancesSet></item>
      </reservationSet></DescribeInstancesResponse>`);
  });
}
