import type { AuthorizeRequest, SelectorRequirement } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';

export interface UserJson {
  username: string;
  uid?: string | undefined;
  groups?: string[] | undefined;
  extra?: Record<string, string[]> | undefined;
}

/** A user as Kubernetes writes one, with empty fields left out. */
export function userToJson({ username, uid, groups, extra }: UserInfo): UserJson {
  return {
    username,
    uid: uid || undefined,
    groups: groups.length > 0 ? groups : undefined,
    extra: extra.size > 0 ? Object.fromEntries([...extra].map(([key, { values }]) => [key, values])) : undefined,
  };
}

function selectorToJson(requirements: SelectorRequirement[]): object | undefined {
  return requirements.length > 0 ? { requirements } : undefined;
}

/** The `spec` of a SubjectAccessReview. v1beta1 spells the list of groups "group". */
export function accessSpecToJson(
  { user, resource, nonResource }: AuthorizeRequest,
  groupsKey: 'groups' | 'group',
): object {
  const { username = '', uid = '', groups = [], extra = {} } = user ? userToJson(user) : {};
  const resourceAttributes = resource && {
    verb: resource.verb,
    group: resource.apiGroup,
    version: resource.apiVersion,
    resource: resource.resource,
    subresource: resource.subresource,
    namespace: resource.namespace,
    name: resource.name,
    fieldSelector: selectorToJson(resource.fieldSelector),
    labelSelector: selectorToJson(resource.labelSelector),
  };
  return { user: username, uid, [groupsKey]: groups, extra, resourceAttributes, nonResourceAttributes: nonResource };
}
