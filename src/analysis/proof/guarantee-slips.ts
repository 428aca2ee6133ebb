/** A guarantee with a misspelt name holds of nothing, which must not pass for a proof. */
import { nearest } from '../../files/nearest.js';
import { isAboutObjects } from '../../kubernetes/model/actions.js';
import { CONSTRAINED_VERBS } from '../../kubernetes/model/impersonation.js';
import { KNOWN, REQUEST_VERBS } from '../../kubernetes/model/known-resources.js';
import { usernameOf } from '../../kubernetes/model/rbac.js';
import { partsOf, reaches, type RequestSet } from '../../kubernetes/model/request-set.js';
import { admits } from '../../kubernetes/model/target-set.js';
import type { Guarantee } from './guarantees.js';
import type { Model } from './model/model.js';
import { Cell } from './model/request-classes.js';
import { concernOf, isMeant } from './model/search.js';
import { OutOfWork } from './model/work.js';

const INNER_VERBS = [
  'bind',
  'escalate',
  'approve',
  'request',
  'sign',
  'attest',
  'use',
  'impersonate',
  ...CONSTRAINED_VERBS,
];

function suggest(kind: string, name: string, known: readonly string[]): string {
  const near = known.find((other) => other.toLowerCase() === name.toLowerCase()) ?? nearest(name, known);
  return `nothing in the files names the ${kind} ${JSON.stringify(name)}${near ? `; the nearest is ${JSON.stringify(near)}` : ''}`;
}

function findUnknownTarget(set: RequestSet, { cluster, sources }: Model): string | undefined {
  const { verbs = [], apiGroups, resources = [], actions, nonResourceURLs } = set;
  if (nonResourceURLs || actions?.some(isAboutObjects) === false) return undefined;
  const rules = [...new Set(sources.all.map(({ rights }) => rights))].flatMap(({ sets }) => sets);
  const knownVerbs = ['*', ...REQUEST_VERBS, ...INNER_VERBS, ...rules.flatMap((rule) => rule.verbs ?? [])];
  const verb = verbs.find((each) => !knownVerbs.includes(each));
  if (verb) return `no request has the verb "${verb}"; write actions, or one of ${REQUEST_VERBS.join(', ')}`;
  const defined = [...KNOWN, ...cluster.objects.customResources.values()];
  const mentioned = rules.flatMap((rule) =>
    (rule.apiGroups ?? []).flatMap((apiGroup) => (rule.resources ?? []).map((resource) => ({ apiGroup, resource }))),
  );
  const isFitting = (name: string, { apiGroup, resource }: { apiGroup: string; resource: string }): boolean =>
    admits(apiGroups, apiGroup) && resource.replace(/\/.*/, '') === name;
  for (const name of resources.map((resource) => resource.replace(/\/.*/, '')).filter((each) => each !== '*')) {
    if ([...defined, ...mentioned].some((known) => isFitting(name, known))) continue;
    const meant = defined.find(({ names }) => names.includes(name));
    if (meant)
      return `no such resource is known; write resources: [${meant.resource}] with apiGroups: ['${meant.apiGroup}']`;
    return `${suggest(
      'resource',
      name,
      [...new Set([...defined, ...mentioned].map(({ resource }) => resource))].filter((other) => other !== name),
    )}; correct it and its API group, or add its CRD with --rbac`;
  }
  return undefined;
}

function explainEmpty(set: RequestSet, { space }: Model): string | undefined {
  const parts = partsOf(set);
  const search = { concerns: parts.map(concernOf), personal: [] };
  space.work.renew();
  try {
    for (const root of parts.flatMap((part) => Cell.roots(space, { ...search, bounds: [part] }))) {
      for (const { request } of root.cut()) if (reaches(set, request) && isMeant(set, request)) return undefined;
    }
  } catch (error) {
    if (!(error instanceof OutOfWork)) throw error;
    return `to find a request that it is about, ${error.message}; narrow it`;
  }
  return 'no apiserver sends such a request; check its verbs, resources and namespaces';
}

/** A prefix that both have, such as a service account's, would make any two short names seem alike. */
function isSlipOf(name: string, other: string): boolean {
  const prefix = name.slice(0, name.lastIndexOf(':') + 1);
  const start = other.startsWith(prefix) ? prefix.length : 0;
  return nearest(name.slice(start), [other.slice(start)]) !== undefined;
}

/** A name that is not in the files may be right, so only one that nearly matches another counts as a slip. */
function findNearMiss(kind: string, names: readonly string[] = [], known: readonly string[]): string | undefined {
  const isClose = (name: string, other: string): boolean => {
    const near = other.toLowerCase() === name.toLowerCase() || other.endsWith(`:${name}`) || isSlipOf(name, other);
    return (
      near && name.replace(/\d+/g, '') !== other.replace(/\d+/g, '') && (name.length > 4 || other.length >= name.length)
    );
  };
  for (const name of names.filter((each) => !known.includes(each))) {
    const near = known.find((other) => isClose(name, other) && name.length > 3);
    if (near)
      return `nothing in the files names the ${kind} ${JSON.stringify(name)}, but they do name ${JSON.stringify(near)}; correct it, or add an object that names it`;
  }
  return undefined;
}

export function findSlip({ never, always = {}, who }: Guarantee, model: Model): string | undefined {
  const set = never ?? always;
  const { cluster, chain, space } = model;
  const { subjects, grants } = cluster.rbac;
  const groups = [
    ...subjects.flatMap(({ kind, name }) => (kind === 'Group' ? name : [])),
    ...chain.concerns.flatMap((concern) => concern.groups ?? []),
  ];
  const users = [...subjects.flatMap((subject) => usernameOf(subject) ?? []), ...space.chain.named('username').values];
  const namespaces = [
    ...new Set([
      ...cluster.objects.namespaces.keys(),
      ...grants.map(({ namespace }) => namespace),
      ...space.chain.named('namespace').values,
    ]),
  ];
  return (
    findUnknownTarget(set, model) ??
    explainEmpty(set, model) ??
    findNearMiss(
      'group',
      who?.groups?.filter((group) => !group.startsWith('system:')),
      groups,
    ) ??
    findNearMiss('user', who?.users, users) ??
    findNearMiss('namespace', set.namespaces, namespaces)
  );
}
