/** The route `grant`: asking for a role of the plugin `grants`. It is taken that colleagues approve. */
import type { GrantUse } from '../../../config/access-plugins.js';
import { findReservedName } from '../../../engine/identity-guard.js';
import { usernameOf } from '../../../kubernetes/model/rbac.js';
import type { OpenGrant } from '../../../plugins/builtin.js';
import { remember } from '../../../support/remember.js';
import { type Doubt, fill, type Formula, groupOf, or } from '../model/formula.js';
import type { People } from '../model/people.js';
import type { Work } from '../model/work.js';
import { type Able, joinPaths, Meeting, type Path, type Step, stepOf, type Trail } from './steps.js';

const SEVERAL: Doubt = {
  cause: 'someone may hold several roles of grants at once; give them fewer, or accept the route grant',
};
const BY_IMPERSONATION: Doubt = {
  cause: 'someone who impersonates may ask for a role of grants under their own name; take that right away',
};

/** The formula once the person is, or is not, in each of the groups. */
export function withMembership(formula: Formula, groups: readonly string[], isIn: boolean, work: Work): Formula {
  return fill(formula, ({ variable }) => (groups.includes(groupOf(variable) ?? '') ? isIn : undefined), work);
}

type Asker = Pick<Able, 'people' | 'path'> & Partial<Able>;

interface Asking {
  actor: Asker;
  group: string;
  step: Omit<Step, 'people' | 'source'>;
}

export class GrantRoutes {
  /** The admission policy asks about the role for whoever writes the request. */
  private readonly asking = new Meeting<Able, Able>((writer, allowed) => this.ask(writer, allowed));
  /** A request made by impersonation can name any login of the person's, and not only the one that impersonates. */
  private readonly borrowing = new Meeting<Asking, Asker>(({ actor, group, step }, login) =>
    this.giveTo(login.people, {
      actor: { ...actor, path: joinPaths(login.path, actor.path) },
      group,
      step: { ...step, doubts: [...step.doubts, BY_IMPERSONATION] },
    }),
  );
  private readonly uses: readonly GrantUse[];
  private open: OpenGrant[] | undefined;
  private readonly gained = new Map<People, Set<string>>();

  constructor(private readonly trail: Trail) {
    this.uses = trail.abilities.setup.grants;
  }

  use(able: Able): void {
    const { people, source, ability } = able;
    const name = usernameOf(source.holder) ?? people.name;
    const isOfAccounts = source.holder?.kind === 'Group' && source.holder.name.startsWith('system:serviceaccounts');
    const asker = isOfAccounts && !people.borrowsGroups ? 'system:serviceaccount:any:any' : name;
    if (asker !== undefined && !this.canGain(asker)) return;
    const key = `${this.trail.idOf(people)}`;
    const what = `${ability.opening} ${ability.request.resource?.name} ${key} ${ability.doubts.length} ${!source.doubt}`;
    if (!this.trail.mayTake(able, 'grant') || !this.trail.isNew(what)) return;
    if (ability.opening === 'writeRequest') this.asking.addLeft(key, able);
    else this.asking.addRight(key, able);
  }

  addLogin(people: People, path: Path): void {
    if (this.uses.length === 0 || people.acting || people.granted) return;
    if (people.name === undefined || this.canGain(people.name)) this.borrowing.addRight('', { people, path });
    this.useOpenRequests(people, path);
  }

  /** The requests in the files that are in force, or could still be approved. */
  private useOpenRequests(people: People, path: Path): void {
    const { model } = this.trail.abilities;
    this.open ??= this.uses.flatMap((use) => use.listOpen(model.chain.at));
    for (const { user: name, group } of this.open) {
      if (people.name !== undefined && people.name !== name) continue;
      const isAmongThem = people.hasBindingsOf(name) && model.findExample(people, [name], () => true);
      if (isAmongThem && this.canGain(name))
        this.giveTo(people, { actor: { people, path }, group, step: { route: 'grant', doubts: [], name } });
    }
  }

  /** Only a login that the bridge makes gets a grant. */
  private canGain(name: string): boolean {
    return this.uses.some(({ entries }) =>
      entries.some(({ allowReserved }) => findReservedName([name], allowReserved) === undefined),
    );
  }

  private ask(writer: Able, allowed: Able): void {
    const name = allowed.ability.request.resource?.name ?? '';
    const checked = this.trail.take(allowed, 'grant');
    for (const { roles } of this.uses) {
      const role = roles.get(name);
      if (!role || !checked) continue;
      const step = { ...stepOf(writer.ability, 'grant'), asksFor: { name, ...role } };
      const asking = { actor: { ...writer, path: joinPaths(writer.path, checked) }, group: role.group, step };
      if (!writer.people.acting) this.giveTo(writer.people, asking);
      else if (!this.trail.isSure && this.trail.isNew(`asks as another ${role.group}`))
        this.borrowing.addLeft('', asking);
    }
  }

  private giveTo(login: People, { actor, group, step }: Asking): void {
    const { trail } = this;
    const before = login.granted?.before ?? login;
    const groups = remember(this.gained, before, () => new Set<string>());
    const hold = (held: readonly string[], doubts: readonly Doubt[]): void => {
      const all = [...step.doubts, ...doubts];
      const gives = this.withGroups(before, held);
      const path = trail.extend(actor, { ...step, doubts: all, gives });
      if (path && trail.isNew(`granted ${trail.idOf(before)} ${JSON.stringify(held)}`)) trail.hold(gives, path);
    };
    hold([group], login.granted ? [SEVERAL] : []);
    // Each subset could fare differently, and they are too many, so one set of people stands for them all.
    if (groups.add(group).size > 1) hold([...groups], [SEVERAL]);
  }

  /** With one group they are in it, and with several they may be in any. */
  private withGroups(before: People, groups: readonly string[]): People {
    const { work } = this.trail.abilities.model;
    const isIn = groups.length === 1 || undefined;
    return {
      ...before,
      key: `${before.key} granted ${JSON.stringify(groups)}`,
      groups: [...before.groups, ...groups],
      granted: { before, groups },
      tellsApart: (text) => groups.includes(text) || before.tellsApart(text),
      groupsOf: (name) => {
        const membership = this.canGain(name) ? before.groupsOf(name) : undefined;
        return membership && ((group) => (groups.includes(group) ? isIn : membership(group)));
      },
      // A guarantee's `except` is about whom someone starts as, and so no longer keeps them out of these groups.
      given: (name) =>
        groups.reduce(
          (formula, group) => or(...[true, false].map((value) => withMembership(formula, [group], value, work))),
          before.given(name),
        ),
    };
  }
}
