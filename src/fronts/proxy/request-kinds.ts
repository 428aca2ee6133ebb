/** The kinds of request that the proxy treats differently. */
import type { Attributes } from '../../kubernetes/model/target.js';
import type { Exchange } from '../http/exchange.js';

const BACKEND_SUBRESOURCES = ['attach', 'exec', 'log', 'portforward', 'proxy'];

/** Whether the apiserver hands the request on to a kubelet, a pod or a service, and relays the answer. */
export function reachesBackend({ resource }: Attributes): boolean {
  return BACKEND_SUBRESOURCES.includes(resource?.subresource ?? '');
}

/** Whether the apiserver's audit log has an event for the start of the reply too. */
export function isAuditedAtStart(attributes: Attributes): boolean {
  const { resource, nonResource } = attributes;
  return resource?.verb === 'watch' || reachesBackend(attributes) || !!nonResource?.path.startsWith('/debug/pprof/');
}

/** Whether the reply goes on until the client leaves. What a pod, service or node will send is not known, so it gets its time. */
export function hasNoEnd({ upgrade, target }: Exchange, { resource }: Attributes): boolean {
  if (upgrade || resource?.verb === 'watch') return true;
  if (resource?.subresource !== 'log') return false;
  const follow = new URLSearchParams(target.slice(target.indexOf('?'))).get('follow');
  // The apiserver takes any other value, even an empty one, for true.
  return follow !== null && !/^(0|false)$/i.test(follow);
}
