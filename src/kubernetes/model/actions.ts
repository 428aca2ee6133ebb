/** The table of actions: which requests could read an object, write it, get into a pod, or act as someone else. */
import type { ResourceAttributes } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import { parseServiceAccount } from './impersonation.js';
import { lacksNamespace } from './known-resources.js';
import { admits, type List, type TargetSet } from './target-set.js';

export const ACTIONS = ['read', 'write', 'exec', 'impersonate'] as const;
export type Action = (typeof ACTIONS)[number];

/** The other actions ignore `apiGroups` and `resources`. */
export function isAboutObjects(action: Action): boolean {
  return action === 'read' || action === 'write';
}

/** One of the sets of requests that an action comes to. */
export interface ActionPart extends TargetSet {
  /** Takes requests out of the set again. */
  leavesOut?: (request: ResourceAttributes) => boolean;
  /** Whether a request does more than the rule names. A deny stops it, and an allow never counts for it. */
  isWider?: (request: ResourceAttributes) => boolean;
}

/** What a rule says an action is about. */
export type Scope = Pick<TargetSet, 'apiGroups' | 'resources' | 'namespaces' | 'resourceNames'>;

const ALWAYS = (): boolean => true;
export const READ_VERBS = ['get', 'list', 'watch'];
const WRITE_VERBS = ['create', 'update', 'patch', 'delete', 'deletecollection'];
const CONNECTIONS = ['exec', 'attach', 'portforward', 'proxy'];
/** Subresources that give a way in, or a credential, and so are more than a read or a write of their object. */
export const WAYS_IN = [...CONNECTIONS, 'token'];
/** The exceptions are listed, so that a subresource which Kubernetes or an extension adds is denied until it is known. */
const NEVER_RETURN_OBJECT = [...WAYS_IN, 'binding', 'eviction', 'log', 'scale'];
const NEVER_CHANGE_OBJECT = [...WAYS_IN, 'log'];
const EVENT_GROUPS = ['', 'events.k8s.io'];
const REVIEW_GROUPS = ['authentication.k8s.io', 'authorization.k8s.io'];

/** Reviews, such as `kubectl auth can-i`, are sent as a create and store nothing. */
export function isReview({ apiGroup, resource }: Pick<ResourceAttributes, 'apiGroup' | 'resource'>): boolean {
  return REVIEW_GROUPS.includes(apiGroup) && resource.endsWith('reviews');
}

function names({ apiGroups, resources }: Scope, apiGroup: string, resource: string): boolean {
  return admits(apiGroups, apiGroup) && admits(resources, resource);
}

/** The objects of the scope, with their subresources, and under the other API group that serves them. */
function objectParts(
  scope: Scope,
  verbs: List,
  harmless: readonly string[],
  leavesOut: (request: ResourceAttributes) => boolean,
): ActionPart[] {
  const { apiGroups, resources = ['*'], namespaces, resourceNames } = scope;
  const isLeftOut = (request: ResourceAttributes): boolean =>
    leavesOut(request) || (namespaces !== undefined && lacksNamespace(request));
  const isWider = ({ verb, subresource }: ResourceAttributes): boolean =>
    !(verbs ?? READ_VERBS).includes(verb) || WAYS_IN.includes(subresource);
  const written = { verbs, apiGroups, resources, namespaces, resourceNames, leavesOut: isLeftOut, isWider };
  const parts: ActionPart[] = [written];
  const subresourcesOf = resources.filter((resource) => !/[*/]/.test(resource));
  if (subresourcesOf.length > 0) {
    parts.push({
      ...written,
      resources: subresourcesOf,
      subresourcesOf,
      leavesOut: (request) => harmless.includes(request.subresource) || isLeftOut(request),
    });
  }
  if (EVENT_GROUPS.some((group) => names(scope, group, 'events'))) {
    parts.push({ ...written, apiGroups: EVENT_GROUPS, resources: ['events'] });
  }
  return parts;
}

/** Every verb but create, since the reply to a write or a delete can hold the stored object. */
function read(scope: Scope): ActionPart[] {
  return objectParts(scope, undefined, NEVER_RETURN_OBJECT, ({ verb }) => verb === 'create');
}

function write(scope: Scope): ActionPart[] {
  const { namespaces } = scope;
  const parts = objectParts(scope, WRITE_VERBS, NEVER_CHANGE_OBJECT, isReview);
  // A Binding names its pod only in the body.
  if (names(scope, '', 'pods')) {
    parts.push({ verbs: ['create'], apiGroups: [''], resources: ['bindings'], namespaces, isWider: ALWAYS });
  }
  if (!namespaces) return parts;
  // Deleting a Namespace removes all that is in it.
  const namespace = { apiGroups: [''], resources: ['namespaces'] };
  parts.push({ ...namespace, verbs: ['delete'], resourceNames: namespaces, isWider: ALWAYS });
  const resourceNames = namespaces.filter((name) => admits(scope.resourceNames, name));
  if (names(scope, '', 'namespaces') && resourceNames.length > 0) {
    parts.push(
      { ...namespace, verbs: ['update', 'patch', 'delete'], subresourcesOf: ['namespaces'], resourceNames },
      // By its namespace, since a deny by name would stop the creation of every Namespace.
      { ...namespace, verbs: ['create'], namespaces: resourceNames },
    );
  }
  return parts;
}

function exec({ namespaces, resourceNames }: Scope): ActionPart[] {
  const resources = [...CONNECTIONS, 'ephemeralcontainers'].map((subresource) => `pods/${subresource}`);
  return [
    { apiGroups: [''], resources, namespaces, resourceNames },
    // The kubelet's API runs commands in any pod of its node.
    { apiGroups: [''], resources: ['nodes/proxy'], ...((namespaces ?? resourceNames) && { isWider: ALWAYS }) },
  ];
}

/** The constrained verbs need no row, since `reaches` takes each for the old verb too. */
function impersonate({ namespaces, resourceNames }: Scope): ActionPart[] {
  const verbs = ['impersonate'];
  // People name a service account as `--as` does, and the apiserver asks about its namespace and its short name.
  const accounts = (resourceNames ?? [])
    .flatMap((username) => parseServiceAccount(username) ?? [])
    .map(({ namespace, name }) => ({
      verbs,
      resources: ['serviceaccounts'],
      namespaces: [namespace],
      resourceNames: [name],
    }));
  if (!namespaces) return [{ verbs, resourceNames }, ...accounts];
  const withoutNamespace = { resources: ['users', 'groups', 'uids', 'userextras'], subresourcesOf: ['userextras'] };
  return [
    { verbs, namespaces, resourceNames },
    { verbs, ...withoutNamespace, resourceNames, isWider: ALWAYS },
    ...accounts,
  ];
}

const TABLE: Record<Action, (scope: Scope) => ActionPart[]> = { read, write, exec, impersonate };

export function partsOfAction(action: Action, scope: Scope): ActionPart[] {
  return TABLE[action](scope);
}
