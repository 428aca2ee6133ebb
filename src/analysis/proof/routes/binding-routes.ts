/** The routes that end in a new binding. */
import { keyOf } from '../../../kubernetes/model/rbac.js';
import { coversTarget, type TargetSet } from '../../../kubernetes/model/target-set.js';
import type { Doubt } from '../model/formula.js';
import { HOW_TO_ADD } from '../model/role-gaps.js';
import type { Source } from '../model/sources.js';
import { ACCOMPLICE, type Receiver, type Receivers } from './receivers.js';
import type { RoleIndex } from './role-index.js';
import {
  askAboutRole,
  type Content,
  everythingIn,
  listRoleNames,
  NEW_ROLE,
  proofOfHolding,
  type Rewrite,
  tryInnerCheck,
} from './role-rights.js';
import { type Able, type Actor, joinPaths, Meeting, type Path, placeOf, type Step, type Trail } from './steps.js';
import { DEFAULT_ROLES } from './table.js';

type RoleRef = NonNullable<Step['role']>;

/** Rights that can be bound, in a namespace or in the whole cluster. */
interface Offer {
  binder: Able;
  rights: Content;
  role: RoleRef;
  route: 'binding' | 'escalate';
  /** What the binder has to hold or be allowed besides. */
  proof: Path;
}

/** Someone who may write bindings, with their right to bind roles if they have one. */
interface Binder {
  binder: Able;
  allowed?: Able;
}

const keyOfOffer = (binder: Able, { rights }: Content): string => `${placeOf(binder)} ${rights.id}`;

export class BindingRoutes {
  private readonly newRoles = new Meeting<Rewrite, Binder>((rewrite, binder) => this.offerNew(rewrite, binder));
  private readonly offered = new Set<string>();

  constructor(
    private readonly trail: Trail,
    private readonly receivers: Receivers,
    private readonly roles: RoleIndex,
  ) {}

  /** A ClusterRole can be bound anywhere. */
  addBinder(binder: Binder): void {
    for (const place of new Set(['', placeOf(binder.binder)])) this.newRoles.addRight(place, binder);
  }

  addRewrite(rewrite: Rewrite): void {
    const place = placeOf(rewrite.writer);
    // A Role can be bound only where it is, and bindings that need no new role go first, being plainer.
    if (place === '' || !this.offered.has(keyOfOffer(rewrite.writer, rewrite.rights)))
      this.trail.later(0, () => this.newRoles.addLeft(place, rewrite));
  }

  /** The apiserver lets a caller bind what RBAC gives them, whatever the chain would say to the requests themselves. */
  offerHeld(binder: Able, holder: Actor): void {
    const role = holder.source.grant?.source.roleRef ?? {
      kind: 'ClusterRole',
      name: holder.source.from.replace(/^\w+ /, ''),
    };
    this.offer({ binder, rights: holder.source, role, route: 'binding', proof: proofOfHolding(holder) });
  }

  offerAny(binder: Able, allowed: Able): void {
    const { trail } = this;
    const { model } = trail.abilities;
    const namespace = placeOf(binder);
    if (!trail.mayTake(binder, 'escalate')) return;
    const holder = model.keyOf(allowed.people, allowed.source.holder);
    if (!trail.isSure) this.offerUnknown(binder, allowed);
    if (!trail.isNew(`binds ${trail.idOf(binder.people)} ${namespace} ${holder} ${allowed.source.rights.id}`)) return;
    this.addBinder({ binder, allowed });
    for (const [found, rights] of this.roles.listFor(namespace)) {
      const role = { kind: found.kind, name: found.metadata.name };
      const from = `${role.kind} ${role.name}`;
      const proof = tryInnerCheck(trail, allowed, 'bind', role.kind, namespace, role.name);
      if (!proof) continue;
      this.offer({ binder, rights: { rights, from }, role, route: 'escalate', proof });
      if (rights === everythingIn(trail).rights && proof.every(({ doubts }) => doubts.length === 0)) return;
    }
  }

  /** What the files do not show can be accepted for one subject, so no holder stands for another here. */
  private offerUnknown(binder: Able, allowed: Able): void {
    const { trail } = this;
    const { sources } = trail.abilities.model;
    const { holder, rights } = allowed.source;
    this.offerDefaults(binder, allowed);
    // The rights of a Cedar policy may not list the names that it goes by.
    const asked = rights.rules || allowed.ability.isWide ? undefined : allowed.ability.request.resource;
    if (asked)
      this.offerMissing(binder, allowed, {
        verbs: ['bind'],
        apiGroups: ['*'],
        resources: [asked.resource],
        resourceNames: [asked.name],
      });
    const who = `${trail.idOf(binder.people)} ${holder && keyOf(holder)}`;
    if (!trail.isNew(`binds unknown ${who} ${placeOf(binder)} ${rights.id}`)) return;
    for (const found of sources.rolesWithGaps) {
      const role = { kind: found.kind, name: found.metadata.name };
      if (!tryInnerCheck(trail, allowed, 'bind', role.kind, placeOf(binder), role.name)) continue;
      for (const { rights: more, doubt } of sources.listDoubtful(found, holder))
        this.offerInDoubt(binder, allowed, role, { rights: more, from: `${role.kind} ${role.name}` }, doubt);
    }
    for (const set of rights.sets) this.offerMissing(binder, allowed, set);
  }

  /** Files that lack `cluster-admin` are not a whole cluster, so they may lack any ClusterRole. */
  private offerDefaults(binder: Able, allowed: Able): void {
    const { trail } = this;
    const { isWide, request, doubts } = allowed.ability;
    const name = isWide ? 'cluster-admin' : (request.resource?.name ?? '');
    if (request.resource?.resource !== 'clusterroles' || !DEFAULT_ROLES.includes(name)) return;
    if (this.hasRole('ClusterRole', '', name)) return;
    const cause = `the files lack ClusterRole ${name}, which someone may bind; add the cluster's default roles with --rbac`;
    const proof = trail.extend(allowed, { route: 'escalate', request, doubts: [...doubts, { cause }] });
    if (proof)
      this.offer({
        binder,
        rights: everythingIn(trail),
        role: { kind: 'ClusterRole', name },
        route: 'escalate',
        proof,
      });
  }

  /** A right to bind a role by name shows that the files lack it, just as a binding to it does. */
  private offerMissing(binder: Able, allowed: Able, set: TargetSet): void {
    const { trail } = this;
    const namespace = placeOf(binder);
    for (const name of set.resourceNames ?? []) {
      const kinds = (namespace ? ['ClusterRole', 'Role'] : ['ClusterRole']).filter((kind) =>
        coversTarget(set, askAboutRole('bind', kind, namespace, name)),
      );
      // A rule may list both kinds and mean only one.
      if (kinds.some((kind) => this.hasRole(kind, namespace, name))) continue;
      for (const kind of kinds) {
        if (trail.abilities.model.sources.isMissingRoleAccepted(allowed.source.holder)) return;
        const cause = `the files lack ${kind} ${name}, which someone may bind; ${HOW_TO_ADD}`;
        this.offerInDoubt(binder, allowed, { kind, name }, everythingIn(trail), { cause });
      }
    }
  }

  /** Among the roles that a binding in the namespace can name. */
  private hasRole(kind: string, namespace: string, name: string): boolean {
    return this.trail.abilities.model.cluster.objects.roles.has(`${kind} ${kind === 'Role' ? namespace : ''}/${name}`);
  }

  private offerInDoubt(binder: Able, allowed: Able, role: RoleRef, rights: Content, doubt: Doubt): void {
    const doubted = { ...allowed, source: { ...allowed.source, doubt } };
    const proof = tryInnerCheck(this.trail, doubted, 'bind', role.kind, placeOf(binder), role.name);
    if (proof) this.offer({ binder, rights, role, route: 'escalate', proof });
  }

  /**
   * Whatever one identity can write into a role, another can be taken to bind. There are many orders in which to write,
   * empty, delete, aggregate and bind, so all but the plainest stay in doubt, and none has to be found.
   */
  private offerNew(rewrite: Rewrite, { binder, allowed }: Binder): void {
    const { trail } = this;
    const { writer, rights, proof, escalator } = rewrite;
    trail.abilities.model.work.spend();
    if (this.offered.has(keyOfOffer(binder, rights))) return;
    if (allowed) this.offerCreated(rewrite, binder, allowed);
    const cause = escalator
      ? 'someone may bind a role that is empty, and then fill it by the verb escalate; take that verb away'
      : 'someone may write their own rights into a role, which someone else may bind; take one of those rights away';
    const role = { kind: placeOf(writer) ? 'Role' : 'ClusterRole', name: NEW_ROLE };
    const written = trail.take(writer, 'escalate', { doubts: [{ cause }] });
    const route = allowed || (escalator && trail.mayTake(binder, 'escalate')) ? 'escalate' : 'binding';
    if (written) this.offer({ binder, rights, role, route, proof: joinPaths(escalator?.path ?? proof, written) });
  }

  /** A new role, under a name that may be bound. */
  private offerCreated({ writer, rights, proof, escalator }: Rewrite, binder: Able, allowed: Able): void {
    const asked = writer.ability.request.resource;
    if (asked?.verb !== 'create') return;
    const kind = asked.namespace ? 'Role' : 'ClusterRole';
    const name = this.findBindableName(allowed, kind, placeOf(binder));
    if (name === undefined) return;
    const role = { kind, name };
    const filling = escalator ? tryInnerCheck(this.trail, escalator, 'escalate', kind, asked.namespace, '') : proof;
    const binding = tryInnerCheck(this.trail, allowed, 'bind', kind, placeOf(binder), name);
    const puts = { rights: rights.rights, from: rights.from, holder: undefined, namespace: asked.namespace };
    const written =
      filling && this.trail.take({ ...writer, path: joinPaths(writer.path, filling) }, 'escalate', { role, puts });
    if (written && binding) this.offer({ binder, rights, role, route: 'escalate', proof: joinPaths(written, binding) });
  }

  /** A name that no role has yet. */
  private findBindableName(allowed: Able, kind: string, namespace: string): string | undefined {
    return listRoleNames(this.trail, allowed).find(
      (name) =>
        !this.hasRole(kind, namespace, name) && tryInnerCheck(this.trail, allowed, 'bind', kind, namespace, name),
    );
  }

  private offer(offer: Offer): void {
    const { trail } = this;
    const { binder, rights, route, proof } = offer;
    if (trail.isSure && proof.some(({ doubts }) => doubts.length > 0)) return;
    const key = keyOfOffer(binder, rights);
    trail.abilities.model.work.spend();
    if (!trail.mayTake(binder, route) || this.offered.has(key)) return;
    this.offered.add(key);
    this.receivers.offer({ place: placeOf(binder), rights: rights.rights, giveTo: (to) => this.bind(offer, to) });
  }

  private bind({ binder, rights, role, route, proof }: Offer, receiver: Receiver): void {
    const { people } = receiver;
    const source: Source = {
      holder: undefined,
      namespace: placeOf(binder),
      rights: rights.rights,
      from: rights.from,
      isNew: true,
    };
    const before = { people: binder.people, source: binder.source, path: joinPaths(receiver.path, binder.path, proof) };
    const { request, doubts, opening } = binder.ability;
    const path = this.trail.extend(before, { route, request, doubts, opening, gives: people, role, puts: source });
    if (!path) return;
    this.trail.act({ people, source, path });
    if (people.name === ACCOMPLICE) this.trail.hold(people, path);
  }
}
