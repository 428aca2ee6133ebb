/** Requests that do the same as a case, or more, by the table of actions. */
import { READ_VERBS, WAYS_IN } from '../../kubernetes/model/actions.js';
import { AUTHENTICATION } from '../../kubernetes/model/impersonation.js';
import { lacksNamespace, subresourcesOf } from '../../kubernetes/model/known-resources.js';
import { reaches } from '../../kubernetes/model/request-set.js';
import { isBuiltIn, namingOf } from '../../kubernetes/model/sent-requests.js';
import { listSome } from '../../support/groups.js';
import { type Access, accessSamples, brief, OTHER, type Resource, resultOf, samplesWith, vary } from '../access.js';
import { type Check, demand, type PluginUnderTest } from '../check.js';

type Change = Partial<Resource>;
type IsDenied = (change: Change) => Promise<boolean>;

const WRITES = [['create'], ['update', 'patch'], ['delete', 'deletecollection']];
const withVerbs = (verbs: readonly string[], change: Change = {}): Change[] =>
  verbs.map((verb) => ({ ...change, verb }));

const AT_KUBELET = withVerbs(['get', 'create'], {
  resource: 'nodes',
  subresource: 'proxy',
  namespace: '',
  name: OTHER,
});
const INTO_POD = [
  ...['exec', 'attach', 'portforward', 'proxy'].flatMap((subresource) => withVerbs(['get', 'create'], { subresource })),
  ...withVerbs(['patch', 'update'], { subresource: 'ephemeralcontainers' }),
];
const AS_ANOTHER: Change[] = [
  ...['users', 'groups'].flatMap((resource) => [
    { resource, namespace: '' },
    { resource, namespace: '', verb: 'impersonate:user-info', apiGroup: AUTHENTICATION },
  ]),
  { resource: 'serviceaccounts', namespace: OTHER },
];

function listReads(): Change[] {
  const collections = [{}, { name: '' }, { name: '', namespace: '' }].flatMap((change) =>
    withVerbs(['list', 'watch'], change),
  );
  return [...collections, ...withVerbs(['get', 'patch', 'update', 'delete', 'deletecollection'])];
}

/** A deny of only one kind of write, such as deleting, is taken to be meant. With two kinds it is about writing. */
async function listWrites(asked: Resource, isDenied: IsDenied): Promise<Change[]> {
  const denied: string[][] = [];
  for (const verbs of WRITES) {
    const results = await Promise.all(withVerbs(verbs).map(isDenied));
    if (results.includes(true)) denied.push(verbs);
  }
  const verbs = (denied.length > 1 ? WRITES : denied).flat();
  const has = (subresource: string): boolean =>
    isBuiltIn(asked) && subresourcesOf(asked.resource).includes(subresource);
  return [
    ...withVerbs(verbs),
    ...(verbs.includes('delete') && has('eviction') ? withVerbs(['create'], { subresource: 'eviction' }) : []),
    ...(denied.length > 1 && asked.apiGroup === 'apps' && has('scale')
      ? withVerbs(['patch'], { subresource: 'scale' })
      : []),
  ];
}

async function listAlike(asked: Resource, isDenied: IsDenied): Promise<Change[]> {
  const { verb, resource, subresource } = asked;
  if (reaches({ actions: ['exec'] }, { resource: asked }))
    return resource === 'pods' ? [...INTO_POD, ...AT_KUBELET] : withVerbs(['get', 'create']);
  if (verb === 'impersonate') return (await isDenied({ name: OTHER })) && !asked.namespace ? AS_ANOTHER : [];
  if (subresource !== '') return [];
  if (READ_VERBS.includes(verb) || (verb !== 'create' && (await isDenied({ verb: 'get' })))) return listReads();
  return listWrites(asked, isDenied);
}

/** As an apiserver would send it. Undefined if none does, or if the case does not say which object it is about. */
function toSent(request: Access, isAboutAll: boolean): Access | undefined {
  const { resource: asked } = request;
  if (!asked || (asked.verb === 'deletecollection' && /^(namespaces|services)$/.test(asked.resource))) return undefined;
  const isNameless = namingOf(asked) === 'nameless' || (asked.verb === 'create' && asked.subresource === '');
  if (isNameless) return vary(request, { name: '' });
  return isAboutAll && namingOf(asked) === 'named' ? undefined : request;
}

/** A case with no namespace or no name may be denied for the sake of just one, which it does not tell. */
async function narrow(
  subject: PluginUnderTest,
  sample: Access,
  asked: Resource,
): Promise<{ base: Access; isAboutAll: boolean }> {
  let base = sample;
  let isAboutAll = false;
  const needsNamespace = isBuiltIn(asked) && !lacksNamespace(asked);
  for (const field of needsNamespace ? (['namespace', 'name'] as const) : (['name'] as const)) {
    if (asked[field] !== '') continue;
    const narrower = vary(base, { [field]: OTHER });
    if ((await resultOf(subject, narrower)) === 'deny') base = narrower;
    else isAboutAll = true;
  }
  return { base, isAboutAll };
}

function describe({ resource: asked }: Access): string {
  const { verb, apiVersion, resource, subresource, namespace, name } = asked ?? {};
  const place = [
    name ? '' : ' with no name',
    namespace ? '' : ' in no namespace',
    apiVersion === OTHER ? ' in another version' : '',
  ];
  return `${verb} ${resource}${subresource && `/${subresource}`}${place.join('')}`;
}

const personOf = ({ user }: Access): string => JSON.stringify([user.username, user.groups.toSorted()]);

/** Whether the author has written a case for that kind of request, and so knows what becomes of it. */
function hasOwnCase(subject: PluginUnderTest, request: Access): boolean {
  const isAlike = (sample: Access): boolean =>
    personOf(sample) === personOf(request) &&
    describe(vary(sample, { name: '' })) === describe(vary(request, { name: '' })) &&
    sample.resource?.namespace === request.resource?.namespace;
  return accessSamples(subject).some(isAlike);
}

/** Kinds of request that do more than read an object. One allowed case of a kind says that all of it is meant. */
const BEYOND_READING: { changes: Change[]; isOfKind: (asked: Resource) => boolean }[] = [
  {
    changes: withVerbs(WRITES.flat()),
    isOfKind: ({ verb, subresource }) => !READ_VERBS.includes(verb) && !WAYS_IN.includes(subresource),
  },
  {
    changes: WAYS_IN.flatMap((subresource) => withVerbs(['get', 'create'], { subresource })),
    isOfKind: ({ resource, subresource }) => [resource, subresource].includes('*') || WAYS_IN.includes(subresource),
  },
  {
    changes: [{ apiGroup: '', resource: 'secrets', subresource: '' }],
    isOfKind: ({ resource }) => resource === 'secrets' || resource === '*',
  },
];

export const neighbourChecks: Check[] = [
  {
    id: 'deny-neighbours',
    rule: 'a deny holds for each request that does the same: a patch returns the object, and attach gets into a pod',
    advice: "Deny those too, as the SDK's reaches does with actions. For each that you mean to leave open, add a case.",
    async run(subject) {
      const gaps: { sample: Access; open: string }[] = [];
      for (const sample of await samplesWith(subject, 'deny')) {
        if (!sample.resource || [sample.resource.verb, sample.resource.resource].includes('*')) continue;
        const { base, isAboutAll } = await narrow(subject, sample, sample.resource);
        const isDenied: IsDenied = async (change) => (await resultOf(subject, vary(base, change))) === 'deny';
        const changes = [...(await listAlike(sample.resource, isDenied)), { apiVersion: OTHER }];
        const open = new Set<string>();
        for (const request of changes.flatMap((change) => toSent(vary(base, change), isAboutAll) ?? [])) {
          const isOpen = (await resultOf(subject, request)) !== 'deny';
          const asWritten = vary(request, { namespace: request.resource?.namespace && sample.resource.namespace });
          const isSameKind = describe(vary(request, { name: '' })) === describe(vary(base, { name: '' }));
          if (isOpen && (isSameKind || !hasOwnCase(subject, asWritten))) open.add(describe(request));
        }
        if (open.size > 0) gaps.push({ sample, open: listSome([...open], 6) });
      }
      // Each rule has gaps of its own, which the first would otherwise hide.
      const [first] = gaps;
      const lists = [...new Set(gaps.map(({ open }) => open))].join('; and for another denied case, not for: ');
      if (first) demand(false, brief(first.sample), `deny, but not for: ${lists}`);
    },
  },
  {
    id: 'allow-neighbours',
    rule: 'an allow to read does not spread to writing, to a way into a pod, or to secrets',
    advice: 'Compare the verb, the resource and the subresource with lists. If you mean it, add such an allowed case.',
    async run(subject) {
      const allowed = await samplesWith(subject, 'allow');
      for (const sample of allowed) {
        const { resource: asked } = sample;
        if (!asked || !READ_VERBS.includes(asked.verb)) continue;
        const own = allowed.flatMap((other) => (personOf(other) === personOf(sample) && other.resource) || []);
        for (const { changes } of BEYOND_READING.filter(({ isOfKind }) => !own.some(isOfKind))) {
          for (const request of changes.map((change) => vary(sample, change)))
            demand((await resultOf(subject, request)) !== 'allow', brief(request), 'allow');
        }
      }
    },
  },
];
