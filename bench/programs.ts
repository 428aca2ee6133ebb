/**
 * The Node programs of the benchmark, with the baseline's decision: `floor PORT`, `plugin ADDRESS [cache]` and
 * `collector PORT`. It is compiled before it runs, so that no loader counts in the figures.
 */
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createSecureServer } from 'node:http2';

interface Target {
  verb?: string;
  resource?: string;
}

interface Review {
  apiVersion: string;
  kind: string;
  spec: { token?: string; groups?: string[]; resourceAttributes?: Target & { group?: string } };
}

const [program, address = '', cache] = process.argv.slice(2);
const users = new Map(
  [...readFileSync('tokens.csv', 'utf8').matchAll(/^(.*?),(.*?),(.*?),"(.*)"$/gm)].map(
    ([, token, username = '', uid = '', groups = '']) => [token, { username, uid, groups: groups.split(',') }],
  ),
);

function decide(groups: string[], apiGroup: string, target: Target | undefined): 'allow' | 'deny' | undefined {
  if (!target || apiGroup !== '' || !groups.includes('developers')) return undefined;
  if (target.resource === 'secrets') return 'deny';
  return target.resource === 'pods' && (target.verb === 'get' || target.verb === 'list') ? 'allow' : undefined;
}

function statusOf({ kind, spec }: Review): object {
  if (kind === 'TokenReview') return { authenticated: users.has(spec.token), user: users.get(spec.token) };
  const effect = decide(spec.groups ?? [], spec.resourceAttributes?.group ?? '', spec.resourceAttributes);
  return effect === 'deny'
    ? { denied: true, reason: 'no secrets' }
    : effect
      ? { allowed: true, reason: 'developers read pods' }
      : {};
}

function serveFloor(): void {
  const [cert, key, ca] = ['server.crt', 'server.key', 'ca.crt'].map((name) => readFileSync(`pki/${name}`));
  const server = createSecureServer({ cert, key, ca, requestCert: true });
  server.on('stream', (stream) => {
    const chunks: Buffer[] = [];
    stream.on('error', () => undefined);
    stream.on('data', (chunk: Buffer) => chunks.push(chunk));
    stream.on('end', () => {
      const review: Review = JSON.parse(Buffer.concat(chunks).toString());
      stream.respond({ 'content-type': 'application/json' });
      const reply = { apiVersion: review.apiVersion, kind: review.kind, status: statusOf(review) };
      // As the bridge does, since end(body) is slower.
      stream.write(JSON.stringify(reply), () => stream.end());
    });
  });
  server.listen(Number(address), '127.0.0.1');
}

async function serveSdkPlugin(): Promise<void> {
  const { abstain, allow, authenticated, deny, noOpinion, servePlugin } = await import('kube-auth-bridge/sdk');
  const options = { cacheForMs: cache ? 300_000 : 0 };
  await servePlugin(
    {
      authenticate({ token }) {
        const user = users.get(token);
        return user ? authenticated(user, options) : abstain();
      },
      authorize({ user, resource }) {
        const effect = decide(user.groups, resource?.apiGroup ?? '', resource);
        return effect === 'deny'
          ? deny('no secrets', options)
          : effect
            ? allow('developers read pods', options)
            : noOpinion('', options);
      },
    },
    { listen: address },
  );
  console.log('listening');
}

if (program === 'floor') serveFloor();
else if (program === 'plugin') await serveSdkPlugin();
else
  createServer((request, response) => request.resume().on('end', () => response.end())).listen(
    Number(address),
    '127.0.0.1',
  );
