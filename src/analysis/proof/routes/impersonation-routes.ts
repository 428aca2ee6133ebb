/** The route `impersonate`. */
import { usernameOf } from '../../../kubernetes/model/rbac.js';
import { addTo } from '../../../support/groups.js';
import { ANY_NODE } from '../model/names.js';
import type { People } from '../model/people.js';
import type { Source } from '../model/sources.js';
import type { Ability } from './abilities.js';
import type { Identities, Impersonator } from './identities.js';
import { type Able, type Actor, joinPaths, type Trail } from './steps.js';
import type { TokenRoutes } from './token-routes.js';

/** That takes no other right. */
function isPlainlyOfAccount({ request: { resource: asked } }: Ability): boolean {
  return asked?.verb === 'impersonate' && asked.resource === 'serviceaccounts';
}

export class ImpersonationRoutes {
  private readonly gained = new Map<People, Source[]>();
  private readonly impersonators = new Map<People, Able[]>();

  constructor(
    private readonly trail: Trail,
    private readonly identities: Identities,
    private readonly tokens: TokenRoutes,
  ) {}

  use(able: Able): void {
    if (!isPlainlyOfAccount(able.ability)) addTo(this.impersonators, able.people, able);
    this.impersonate(able);
  }

  /** Impersonation takes several rights, so one that a route has added may complete it. */
  addGained({ people, source, path }: Actor): void {
    if (
      !source.rights.sets.some(({ verbs = [] }) => verbs.some((verb) => verb === '*' || verb.startsWith('impersonate')))
    )
      return;
    addTo(this.gained, people, source);
    for (const able of this.impersonators.get(people) ?? [])
      this.impersonate({ ...able, path: joinPaths(able.path, path) });
  }

  private impersonate(able: Able): void {
    const { people, source, ability } = able;
    const { verb = '', resource = '', namespace = '' } = ability.request.resource ?? {};
    // One request names one identity, so whoever is impersonated cannot impersonate in turn.
    if (people.acting) return;
    const { identities } = this;
    const name = usernameOf(source.holder) ?? people.name;
    const isOfAccounts = people.hasAccounts && (source.holder?.name.startsWith('system:') ?? true);
    const logsInDirectly =
      name === undefined ? people.logsInDirectly(ANY_NODE) || isOfAccounts : people.logsInDirectly(name);
    const caller: Impersonator = {
      people,
      constraint: verb === 'impersonate' ? undefined : verb,
      isSure: this.trail.isSure,
      logsInDirectly,
      gained: isPlainlyOfAccount(ability) ? [] : [...(this.gained.get(people) ?? [])],
    };
    const means = caller.gained.length;
    if (resource === 'serviceaccounts')
      return this.tokens.tryAccounts(
        able,
        'impersonate',
        (account) => identities.impersonatedAccount(caller, namespace, account),
        means,
      );
    const withGroups = resource === 'groups';
    if (
      this.trail.mayTake(able, 'impersonate') &&
      this.trail.isNew(`impersonates ${this.trail.idOf(people)} ${verb} ${withGroups} ${logsInDirectly} ${means}`)
    ) {
      this.trail.holdBy(able, 'impersonate', identities.impersonated(caller, withGroups));
    }
  }
}
