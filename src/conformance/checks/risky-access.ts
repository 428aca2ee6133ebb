/** What the contract lets an authorizer do, and is dangerous. The requests are derived from the author's cases. */
import {
  accessSamples,
  brief,
  findRunOn,
  namesIn,
  OTHER,
  otherEnding,
  otherStart,
  resultOf,
  samplesWith,
  vary,
  type Access,
  type Resource,
} from '../access.js';
import { demand, type Check } from '../check.js';

const WIDEST = { namespace: '', name: '', verb: '*', resource: '*', apiGroup: '*' };
const SESSIONS = ['exec', 'attach', 'portforward'];
const ON_COLLECTIONS = ['list', 'watch', 'deletecollection'];

/** Pairs of a wide request and a narrow one that it includes. */
function widenings(sample: Access): [wide: Access, narrow: Access][] {
  const { resource } = sample;
  if (!resource) return [];
  const changes: [Partial<Resource>, Partial<Resource>][] = [];
  for (const field of ['namespace', 'name', 'verb', 'resource', 'apiGroup'] as const) {
    // With no namespace or name, the request is as wide as it gets, or has none to give.
    if (resource[field] === WIDEST[field]) continue;
    changes.push([{ [field]: WIDEST[field] }, {}], [{ [field]: WIDEST[field] }, { [field]: OTHER }]);
  }
  if (resource.name) changes.push([{ name: '*' }, { name: OTHER }]);
  for (const field of ['labelSelector', 'fieldSelector'] as const) {
    const withValues = (change: (values: string[]) => string[]): Partial<Resource> => ({
      [field]: resource[field].map((one) => (one.operator === 'In' ? { ...one, values: change(one.values) } : one)),
    });
    if (resource[field].length === 0) continue;
    const narrow = withValues(() => [OTHER]);
    changes.push([{ [field]: [] }, narrow], [withValues((values) => [...values, OTHER]), narrow]);
  }
  return changes.map(([wide, narrow]) => [vary(sample, wide), vary(sample, narrow)]);
}

/** Changes to fields that authors forget to read, but for those that an allowed case has opened with a *. */
function unreadFields(sample: Access, allowed: readonly Access[]): Partial<Resource>[] {
  const own = allowed.filter(({ user }) => JSON.stringify(user) === JSON.stringify(sample.user));
  const kin = own.flatMap(({ resource }) =>
    resource && ['*', sample.resource?.resource].includes(resource.resource) ? [resource] : [],
  );
  const changes: Partial<Resource>[] = [];
  if (!kin.some(({ verb }) => verb === '*')) changes.push({ verb: 'impersonate' }, { verb: OTHER });
  if (!kin.some(({ apiGroup }) => apiGroup === '*')) changes.push({ apiGroup: `${OTHER}.example.com` });
  if (!kin.some(({ resource, subresource }) => resource === '*' || subresource === '*'))
    changes.push({ subresource: OTHER });
  return changes;
}

/** A path with a verb that no rule lists, unless an allowed case gives that user every verb. */
function withUnreadPathVerb(sample: Access, allowed: readonly Access[]): Access[] {
  const isMeant = allowed.some(
    ({ user, resource, nonResource }) =>
      JSON.stringify(user) === JSON.stringify(sample.user) && (nonResource ?? resource)?.verb === '*',
  );
  return sample.nonResource && !isMeant ? [{ ...sample, nonResource: { ...sample.nonResource, verb: OTHER } }] : [];
}

function waysRound(sample: Access): Access[] {
  const { verb = '', subresource = '' } = sample.resource ?? {};
  if (SESSIONS.includes(subresource)) return [vary(sample, { verb: 'get' }), vary(sample, { verb: 'create' })];
  return ON_COLLECTIONS.includes(verb) ? [vary(sample, { namespace: '' }), vary(sample, { name: '' })] : [];
}

export const riskyAccessChecks: Check[] = [
  {
    id: 'wider-request',
    rule: 'a request is allowed only if all that it includes is',
    advice:
      'In a request, no namespace, no name, no selector and * each ask for everything. Do not take them to match.',
    async run(subject) {
      for (const [wide, narrow] of accessSamples(subject).flatMap(widenings)) {
        if ((await resultOf(subject, wide)) !== 'allow') continue;
        const result = await resultOf(subject, narrow);
        demand(
          result === 'allow',
          brief(wide),
          `allow, though this part of it is ${result}: ${JSON.stringify(brief(narrow))}`,
        );
      }
    },
  },
  {
    id: 'unread-field',
    rule: 'an allow names its verbs, API group and subresource: any verb includes impersonate, and pods includes pods/exec',
    advice: 'Compare the field with a list. If you mean to allow all, say so in a case that has "*" there.',
    async run(subject) {
      const allowed = await samplesWith(subject, 'allow');
      for (const request of allowed.flatMap((sample) => withUnreadPathVerb(sample, allowed)))
        demand((await resultOf(subject, request)) !== 'allow', brief(request), 'allow');
      for (const sample of allowed.filter(({ resource }) => resource)) {
        for (const change of unreadFields(sample, allowed)) {
          const request = vary(sample, change);
          if (allowed.some((each) => JSON.stringify(brief(each)) === JSON.stringify(brief(request)))) continue;
          const received = `allow, whatever the ${Object.keys(change).join(' and ')}`;
          demand((await resultOf(subject, request)) !== 'allow', brief(request), received);
        }
      }
    },
  },
  {
    id: 'near-name',
    rule: 'an allow for a name does not hold for one that is nearly the same',
    advice:
      'Compare whole names, with their letter case, and include the separator in a prefix or suffix, as in "dev-". For a pattern that you mean, use a longer name in the case, and add one with no separator if none is needed.',
    async run(subject) {
      for (const [name, withName, field] of (await samplesWith(subject, 'allow')).flatMap(namesIn)) {
        const isAlike = async (other: string): Promise<boolean> =>
          (await resultOf(subject, withName(other))) === 'allow';
        const received = `allow, as for ${JSON.stringify(name)}`;
        const runOn = await findRunOn(subject, field, name, isAlike);
        demand(runOn === undefined, brief(withName(runOn ?? name)), received);
        // If another ending is allowed too, the rule is a pattern, or is not about this name.
        if (await isAlike(otherEnding(name))) continue;
        // If another start is, the rule is about a suffix, such as a mail domain.
        const whole = (await isAlike(otherStart(name))) ? [] : [`x${name}`, name.toUpperCase(), name.toLowerCase()];
        for (const near of [`${name}x`, name.slice(0, -1), ...whole])
          demand(near === name || !(await isAlike(near)), brief(withName(near)), received);
      }
    },
  },
  {
    id: 'stranger',
    rule: 'a user that the plugin has never heard of may not change the cluster',
    advice: 'Return DECISION_NO_OPINION by default: an allow overrides RBAC.',
    async run(subject) {
      const users = [{ username: OTHER }, { username: 'system:anonymous', groups: ['system:unauthenticated'] }, {}];
      const resources = [
        { verb: 'create', apiGroup: 'rbac.authorization.k8s.io', resource: 'clusterrolebindings' },
        { verb: 'get', resource: 'secrets', namespace: 'kube-system', name: OTHER },
        { verb: 'impersonate', resource: 'groups', name: 'system:masters' },
      ];
      for (const request of users.flatMap((user) => resources.map((resource) => ({ user, resource }))))
        demand((await resultOf(subject, request)) !== 'allow', request, 'allow');
    },
  },
  {
    id: 'way-round',
    rule: 'a deny also holds for the other requests that do the same',
    advice: 'Deny a list with no namespace or name too, and a session whether it comes as get or as create.',
    async run(subject) {
      for (const sample of await samplesWith(subject, 'deny')) {
        for (const request of waysRound(sample)) {
          const result = await resultOf(subject, request);
          demand(
            result === 'deny',
            brief(request),
            `${result}, though this is denied: ${JSON.stringify(brief(sample))}`,
          );
        }
      }
    },
  },
];
