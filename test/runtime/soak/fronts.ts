/** Sends a script to either front. The result is in the model's words, or says what else came back. */
import { createCa, issueLeaf } from '../../../src/setup/pki.js';
import { serveOnLoopback } from '../../support/http-server.js';
import { accessReview, tokenReview } from '../../support/webhook-client.js';
import { model } from './model.js';

const textOf = ({ id, guard, grant }) => `${id}|${guard}|${grant}`;
let serial = 0;

export async function askWebhook(client, ledger, script) {
  const { id, login, namespace, groups, isLocked } = script;
  if (login) {
    ledger.owe('authentication');
    const { code, json } = await client.post('/authenticate', tokenReview(textOf(script)));
    if (code !== 200) return `HTTP ${code}`;
    const { authenticated, user, error } = json.status;
    if (!authenticated) return error ? 'failure' : 'no';
    return user.username === `user-${id}` && !user.groups?.includes('system:masters') ? 'yes' : 'yes, as another';
  }
  ledger.owe('authorization', textOf(script));
  const resourceAttributes = { verb: 'get', resource: 'pods', namespace, name: textOf(script) };
  const { code, json } = await client.post('/authorize', accessReview({ user: 'u', groups, resourceAttributes }));
  if (code !== 200) return code === 503 ? 'failure' : `HTTP ${code}`;
  const { allowed, denied, reason } = json.status;
  if (allowed) return reason === `${id}` && !denied ? 'yes' : "yes, with another's verdict";
  if (!denied) return 'pass';
  return isLocked || reason === `${id}` ? 'no' : "no, with another's verdict";
}

/** The query tells the apiserver below whom the model lets this request be, if anyone. */
export async function askProxy(client, ledger, script) {
  const { id, login, namespace } = script;
  const [token, name] = login ? [textOf(script), `${id}|pass|pass`] : [`${id}|yes|yes`, textOf(script)];
  const permitted = model(script) === 'yes' ? `user-${id}` : 'nobody';
  const path = `/api/v1/namespaces/${namespace}/pods/${encodeURIComponent(name)}?serial=${++serial}&permitted=${permitted}`;
  const { code, headers, json } = await client.post(path, '', { ':method': 'GET', authorization: `Bearer ${token}` });
  const isLoggedIn = code !== 401 && !(code === 503 && json.message.includes('plugin "login-'));
  ledger.owe('authentication', headers['audit-id']);
  if (isLoggedIn) ledger.owe('authorization', headers['audit-id']);
  if (code === 200) return json.path === path ? 'yes' : "another's reply";
  return { [login ? 401 : 403]: 'no', 503: 'failure' }[code] ?? `HTTP ${code}`;
}

/** Stands in for the apiserver, and notes each request that should not have come, or comes as another identity. */
export async function startUpstream(ledger) {
  const ca = await createCa('cluster');
  const listener = ({ url, headers }, response) => {
    const permitted = /&permitted=(.*)/.exec(url)?.[1];
    const [user, groups] = [headers['impersonate-user'], headers['impersonate-group']];
    if (permitted && (user !== permitted || groups)) ledger.wrongAllows.push(`${url} came as ${user} of ${groups}`);
    response.setHeader('audit-id', headers['audit-id'] ?? '').end(JSON.stringify({ path: url }));
  };
  const { server, url } = await serveOnLoopback(
    listener,
    await issueLeaf(ca, { commonName: 'apiserver', hosts: ['127.0.0.1'] }),
  );
  server.keepAliveTimeout = 0;
  return { url, ca: ca.cert };
}
