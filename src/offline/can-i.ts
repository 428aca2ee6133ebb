/** Reads a question the way `kubectl auth can-i` does. */
import type { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import { withImplicitGroups } from '../wire/impersonation.js';
import { parseFieldSelector, parseLabelSelector } from '../wire/selectors.js';
import { findKnownResource } from './known-resources.js';

export interface CanIOptions {
  as: string;
  asGroup?: string[];
  asUid?: string;
  /** Each is key=value. */
  asExtra?: string[];
  namespace?: string;
  allNamespaces?: true;
  subresource?: string;
  selector?: string;
  fieldSelector?: string;
}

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
export function toAuthorizeRequest(
  verb: string,
  target: string,
  options: CanIOptions,
): AuthorizeRequest & { user: UserInfo } {
  const user = toUser(options);
  if (target.startsWith('/')) return { requestId: '', user, nonResource: { verb, path: target } };
  const [type = '', name = ''] = target.split(/\/(.*)/s);
  const [, typeName = '', apiVersion = '', apiGroup] =
    /^([^.]*)(?:\.(v\d+(?:(?:alpha|beta)\d+)?)(?=\.))?(?:\.(.*))?$/s.exec(type.toLowerCase()) ?? [];
  const known = findKnownResource(typeName, apiGroup);
  const ownNamespace = known?.resource === 'namespaces' ? name : '';
  return {
    requestId: '',
    user,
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

/** The question as it was understood, so that no guess stays hidden. */
export function describeRequest({ user, resource, nonResource }: AuthorizeRequest): string {
  const who = `May ${JSON.stringify(user?.username)} in groups ${JSON.stringify(user?.groups)}`;
  if (!resource) return `${who} ${nonResource?.verb} ${nonResource?.path}?`;
  const { verb, apiGroup, subresource, name, namespace } = resource;
  const what = `${resource.resource}${subresource && `/${subresource}`}${name && ` named ${name}`}`;
  return `${who} ${verb} ${what} (${apiGroup || 'core'} group) ${namespace ? `in namespace ${namespace}` : 'across the cluster'}?`;
}
