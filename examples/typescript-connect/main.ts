import { hash } from 'node:crypto';
import { readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:http2';
import type { ConnectRouter } from '@connectrpc/connect';
import { connectNodeAdapter } from '@connectrpc/connect-node';
import { AuthenticatorService, Outcome } from './gen/kubeauth/plugin/v1/authenticator_pb.js';

// Each line of keys.txt is the SHA-256 of an API key and its owner, so the file holds no secret.
const lines = readFileSync('keys.txt', 'utf8').matchAll(/^(\w{64}) +(\S+)/gm);
const owners = new Map([...lines].map(([, digest, owner]) => [digest, owner]));

function routes(router: ConnectRouter): void {
  router.rpc(AuthenticatorService.method.authenticate, ({ token }) => {
    if (!token.startsWith('key_')) return { outcome: Outcome.ABSTAIN };
    const username = owners.get(hash('sha256', token));
    if (!username) return { outcome: Outcome.REJECTED, reason: 'no such key' };
    return { outcome: Outcome.AUTHENTICATED, user: { username, groups: ['api-keys'] } };
  });
}

const path = (process.argv[2] ?? 'plugin.sock').replace(/^unix:(\/\/)?/, '');
rmSync(path, { force: true });
createServer(connectNodeAdapter({ routes })).listen(path, () => console.log(`listening on ${path}`));
