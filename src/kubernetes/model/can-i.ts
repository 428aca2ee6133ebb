/** Reads a question the way `kubectl auth can-i` does. */
import type { AuthorizeRequest } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { withImplicitGroups } from './impersonation.js';
import { findKnownResource } from './known-resources.js';
import { parseFieldSelector, parseLabelSelector } from './selectors.js';
import type { Attributes } from './target.js';

export interface TargetOptions {
  namespace?: string;
  allNamespaces?: true;
  subresource?: string;
  selector?: string;
  fieldSelector?: string;
}

export interface CanIOptions extends TargetOptions {
  as: string;
  asGroup?: string[];
  asUid?: string;
  /** Each is key=value. */
  asExtra?: string[];
}

const SUBRESOURCES = /^(exec|attach|portforward|log|proxy|status|scale|token|eviction|approval|ephemeralcontainers)$/;

/** With the groups that the apiserver adds to anyone who is impersonated. */
function toUser({ as: username, asGroup = [], asUid: uid = '', asExtra = [] }: CanIOptions): UserInfo {
  const extra: UserInfo['extra'] = new Map();
  for (const pair of asExtra) {
    const [key = '', value = ''] = pair.split(/=(.*)/s);
    extra.set(key, { values: [...(extra.get(key)?.values ?? []), value] });
  }
  return withImplicitGroups({ username, uid, groups: asGroup, extra });
}

/** `target` is a path, or TYPE[.GROUP][/NAME]. */
export function toAttributes(verb: string, target: string, options: TargetOptions): Attributes {
  if (target.startsWith('/')) return { nonResource: { verb, path: target } };
  const [type = '', name = ''] = target.split(/\/(.*)/s);
  const [, typeName = '', apiVersion = '', apiGroup] =
    /^([^.]*)(?:\.(v\d+(?:(?:alpha|beta)\d+)?)(?=\.))?(?:\.(.*))?$/s.exec(type.toLowerCase()) ?? [];
  const known = findKnownResource(typeName, apiGroup);
  const ownNamespace = known?.resource === 'namespaces' ? name : '';
  return {
    resource: {
      verb,
      apiGroup: known?.apiGroup ?? apiGroup ?? '',
      apiVersion,
      resource: known?.resource ?? typeName,
      subresource: options.subresource ?? '',
      namespace:
        known?.namespaced === false ? ownNamespace : options.allNamespaces ? '' : (options.namespace ?? 'default'),
      name,
      labelSelector: parseLabelSelector(options.selector ?? ''),
      fieldSelector: parseFieldSelector(options.fieldSelector ?? ''),
    },
  };
}

export function toAuthorizeRequest(
  verb: string,
  target: string,
  options: CanIOptions,
): AuthorizeRequest & { user: UserInfo } {
  return { requestId: '', user: toUser(options), ...toAttributes(verb, target, options) };
}

/** The question as it was understood, so that no guess stays hidden. */
export function describeAttributes({ resource, nonResource }: Attributes): string {
  if (!resource) return `${nonResource?.verb} ${nonResource?.path}`;
  const { verb, apiGroup, subresource, name, namespace } = resource;
  const what = `${resource.resource}${subresource && `/${subresource}`}${name && ` named ${name}`}`;
  return `${verb} ${what} (${apiGroup || 'core'} group) ${namespace ? `in namespace ${namespace}` : 'across the cluster'}`;
}

/** RBAC writes a subresource as `pods/exec`, which kubectl, and so these commands, read as the pod named "exec". */
export function hintOnSubresource({ resource }: Attributes): string | undefined {
  if (!resource || resource.subresource || !SUBRESOURCES.test(resource.name)) return undefined;
  const { name } = resource;
  return `${resource.resource}/${name} means the object named "${name}"; for the subresource write: ${resource.resource} --subresource ${name}`;
}
