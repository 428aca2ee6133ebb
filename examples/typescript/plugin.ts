import { allow, deny, noOpinion, reaches, type Plugin } from 'kube-auth-bridge-sdk';

// Never "any verb" or "any resource": that would include impersonation and secrets.
const VERBS = ['get', 'list', 'watch'];
const RESOURCES = ['pods', 'services', 'events'];
const DELETING_PROD = { verbs: ['delete'], apiGroups: [''], resources: ['namespaces'], resourceNames: ['prod'] };

/** Members of the group "team:NAME" may look at the namespace NAME, with no RoleBinding to maintain. Nobody may delete prod. */
export const plugin: Plugin = {
  name: 'team-namespaces',
  authorize(request) {
    if (reaches(DELETING_PROD, request)) return deny('nobody may delete the namespace prod');
    const { user, resource } = request;
    if (!resource?.namespace || resource.apiGroup !== '' || resource.subresource !== '') return noOpinion();
    const isLooking = VERBS.includes(resource.verb) && RESOURCES.includes(resource.resource);
    return isLooking && user.groups.includes(`team:${resource.namespace}`)
      ? allow("the team's own namespace")
      : noOpinion();
  },
};
