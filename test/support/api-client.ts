import { Agent, request } from 'undici';
import { onCleanup } from './cleanup.js';

/** Sends plain requests to a cluster: with a token if one is given, and otherwise as system:masters. */
export function apiClient(cluster) {
  const ca = cluster.ca.cert;
  const [anyone, admin] = [new Agent({ connect: { ca } }), new Agent({ connect: { ca, ...cluster.admin } })];
  onCleanup(() => Promise.all([anyone.destroy(), admin.destroy()]));
  const send = async (method, path, { token = undefined, headers = {}, body = undefined } = {}) => {
    const response = await request(cluster.url + path, {
      method,
      dispatcher: token ? anyone : admin,
      headers: { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }), ...headers },
      body: body && JSON.stringify(body),
    });
    return { code: response.statusCode, text: await response.body.text() };
  };
  /** The status of a SubjectAccessReview, which the apiserver puts to all of its authorizers. */
  const review = async (spec) => {
    const body = { apiVersion: 'authorization.k8s.io/v1', kind: 'SubjectAccessReview', spec };
    const { code, text } = await send('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', { body });
    if (code !== 201) throw new Error(text);
    return JSON.parse(text).status;
  };
  return { send, review };
}

/** A request of ours, as a SubjectAccessReview's `spec`. */
export function toSpec({ user, resource, nonResource }) {
  const { apiGroup: group, verb, resource: type, subresource, namespace, name } = resource ?? {};
  const attributes = resource
    ? { resourceAttributes: { group, verb, resource: type, subresource, namespace, name } }
    : { nonResourceAttributes: nonResource };
  return { user: user.username, groups: user.groups, ...attributes };
}

/** Maps `items` with a few calls at a time. */
export async function inBatches(items, call) {
  const results = [];
  for (let start = 0; start < items.length; start += 25)
    results.push(...(await Promise.all(items.slice(start, start + 25).map(call))));
  return results;
}
