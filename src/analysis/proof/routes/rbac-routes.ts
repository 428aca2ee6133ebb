/** The routes that change RBAC: binding a role, and writing one. */
import type { ResourceAttributes } from '../../../../gen/kubeauth/plugin/v1/authorizer.js';
import { RBAC_GROUP, type RbacRole } from '../../../kubernetes/model/rbac-objects.js';
import { resourceAttributes } from '../../../kubernetes/model/target.js';
import { remember } from '../../../support/remember.js';
import { exactly } from '../model/concerns.js';
import { EVERYTHING, type Source } from '../model/sources.js';
import { joinNamed } from '../model/values.js';
import { counts, type Identities } from './identities.js';
import { ACCOMPLICE, type Receiver, Receivers } from './receivers.js';
import { type Able, type Actor, joinPaths, Meeting, type Path, type Step, stepOf, type Trail } from './steps.js';

/** Rights that can be bound, in a namespace or in the whole cluster. */
interface Offer {
  binder: Able;
  rights: Pick<Source, 'rights' | 'from' | 'doubt'>;
  role: NonNullable<Step['role']>;
  route: 'binding' | 'escalate';
  /** What the binder has to hold or be allowed besides. */
  proof: Path;
}

/** Someone who may write roles in a place, and what they may put into one. */
interface Rewrite {
  writer: Able;
  rights: Offer['rights'];
  proof: Path;
  escalator?: Able;
}

/** Someone who may write bindings, with their right to bind roles if they have one. */
interface Binder {
  binder: Able;
  allowed?: Able;
}

const DEFAULT_ROLES = ['cluster-admin', 'admin', 'edit', 'view'];
const NEW_ROLE = 'witness';
const EVERYWHERE = '*';
const placeOf = ({ ability }: Able): string => ability.request.resource?.namespace ?? '';

const keyOfOffer = (binder: Able, { rights }: Offer['rights']): string => `${placeOf(binder)} ${rights.id}`;

export class RbacRoutes {
  /** Those who may write bindings or roles, with what they hold themselves and so can pass on. */
  private readonly passing = new Meeting<Able, Actor>((writer, holder) =>
    writer.ability.opening === 'writeBinding'
      ? this.offerHeld(writer, holder)
      : this.prepare(writer, holder.source, this.proofOfHolding(holder)),
  );
  private readonly binds = new Meeting<Able, Able>((binder, allowed) => this.offerAny(binder, allowed));
  private readonly newRoles = new Meeting<Rewrite, Binder>((rewrite, binder) => this.offerNew(rewrite, binder));
  private readonly escalations = new Meeting<Able, Able>((writer, allowed) => this.prepareAny(writer, allowed));
  private readonly rewrites = new Meeting<Rewrite, Actor>((rewrite, holder) => this.rewrite(rewrite, holder));
  private readonly remaking = new Meeting<Able, [Rewrite, Actor]>((deleter, pair) => this.remake(deleter, ...pair));
  private readonly offered = new Set<string>();
  private readonly partNames = new Map<Rewrite, string>();
  private readonly receivers: Receivers;

  constructor(
    private readonly trail: Trail,
    identities: Identities,
    /** Each role with the rights that it gives, by its namespace. */
    private readonly rolesIn: (namespace: string) => readonly [RbacRole, Source['rights']][],
  ) {
    this.receivers = new Receivers(trail, identities);
  }

  addReceiver(receiver: Receiver): void {
    this.receivers.add(receiver);
  }

  addHolder(holder: Actor): void {
    const { people, source } = holder;
    const { namespace, rights } = source;
    const id = this.trail.idOf(people);
    this.receivers.addHolder(holder);
    if (!rights.rules) return;
    if (this.trail.isNew(`holds ${id} ${namespace} ${rights.id} ${!source.doubt}`))
      this.passing.addRight(`${id} ${namespace || EVERYWHERE}`, holder);
    this.addRoleHolder(holder);
  }

  use(able: Able): void {
    const { trail } = this;
    const { opening, request } = able.ability;
    const here = `${trail.idOf(able.people)} ${placeOf(able)}`;
    const everywhere = `${trail.idOf(able.people)} ${EVERYWHERE}`;
    if (!trail.mayTake(able, opening === 'writeBinding' ? 'binding' : 'escalate')) {
      // With `binding` accepted, a binder can still use the verb `bind`.
      if (opening !== 'writeBinding') return;
      this.binds.addLeft(here, able);
      return this.addBinder({ binder: able });
    }
    if (opening === 'bind') return this.binds.addRight(here, able);
    if (opening === 'deleteRole') return this.addDeleter(able);
    if (opening === 'escalate') return this.escalations.addRight(here, able);
    const kind = opening === 'writeRole' ? JSON.stringify(request) : trail.mayTake(able, 'escalate');
    if (!trail.isNew(`${opening} ${here} ${kind}`)) return;
    if (opening === 'writeBinding') this.addBinder({ binder: able });
    this.passing.addLeft(here, able);
    this.passing.addLeft(everywhere, able);
    (opening === 'writeBinding' ? this.binds : this.escalations).addLeft(here, able);
  }

  private addDeleter(able: Able): void {
    const { people, source } = able;
    const holder = this.trail.abilities.model.keyOf(people, source.holder);
    if (this.trail.isNew(`deletes ${placeOf(able)} ${holder} ${source.rights.id}`))
      this.remaking.addLeft(placeOf(able), able);
  }

  /** A ClusterRole can be bound anywhere. */
  private addBinder(binder: Binder): void {
    for (const place of new Set(['', placeOf(binder.binder)])) this.newRoles.addRight(place, binder);
  }

  private proofOfHolding({ people, source, path }: Actor): Path {
    return [...path, { route: 'direct', people, source, doubts: source.doubt ? [source.doubt] : [] }];
  }

  /** The apiserver lets a caller bind what RBAC gives them, whatever the chain would say to the requests themselves. */
  private offerHeld(binder: Able, holder: Actor): void {
    const role = holder.source.grant?.source.roleRef ?? {
      kind: 'ClusterRole',
      name: holder.source.from.replace(/^\w+ /, ''),
    };
    this.offer({ binder, rights: holder.source, role, route: 'binding', proof: this.proofOfHolding(holder) });
  }

  private offerAny(binder: Able, allowed: Able): void {
    const { trail } = this;
    const namespace = placeOf(binder);
    if (!trail.mayTake(binder, 'escalate')) return;
    this.offerUnknown(binder, allowed);
    if (
      !trail.isNew(
        `binds ${trail.idOf(binder.people)} ${namespace} ${trail.abilities.model.keyOf(allowed.people, allowed.source.holder)} ${allowed.source.rights.id}`,
      )
    )
      return;
    this.addBinder({ binder, allowed });
    for (const [{ kind, metadata }, rights] of [...this.rolesIn(''), ...(namespace ? this.rolesIn(namespace) : [])]) {
      const proof = this.tryInnerCheck(allowed, 'bind', kind, namespace, metadata.name);
      if (!proof) continue;
      this.offer({
        binder,
        rights: { rights, from: `${kind} ${metadata.name}` },
        role: { kind, name: metadata.name },
        route: 'escalate',
        proof,
      });
      if (rights === this.everything.rights && proof.every(({ doubts }) => doubts.length === 0)) return;
    }
  }

  /** Files that lack `cluster-admin` are not a whole cluster, so they may lack any ClusterRole. */
  private offerUnknown(binder: Able, allowed: Able): void {
    const { isWide, request, doubts } = allowed.ability;
    const name = isWide ? 'cluster-admin' : (request.resource?.name ?? '');
    if (
      request.resource?.resource !== 'clusterroles' ||
      this.trail.abilities.model.cluster.objects.roles.has(`ClusterRole /${name}`)
    )
      return;
    if (!DEFAULT_ROLES.includes(name)) return;
    const cause = `the files lack ClusterRole ${name}, which someone may bind; add the cluster's default roles with --rbac`;
    const proof = this.trail.extend(allowed, { route: 'escalate', request, doubts: [...doubts, { cause }] });
    if (proof)
      this.offer({ binder, rights: this.everything, role: { kind: 'ClusterRole', name }, route: 'escalate', proof });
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
    const filling = escalator ? this.tryInnerCheck(escalator, 'escalate', kind, asked.namespace, '') : proof;
    const binding = this.tryInnerCheck(allowed, 'bind', kind, placeOf(binder), name);
    const puts = { rights: rights.rights, from: rights.from, holder: undefined, namespace: asked.namespace };
    const written =
      filling && this.trail.take({ ...writer, path: joinPaths(writer.path, filling) }, 'escalate', { role, puts });
    if (written && binding) this.offer({ binder, rights, role, route: 'escalate', proof: joinPaths(written, binding) });
  }

  /** A name of each class that the chain or these people's rights tell apart. */
  private listRoleNames(...ables: Able[]): string[] {
    const { space } = this.trail.abilities.model;
    const listed = ables.flatMap(({ source }) => [...source.rights.names]);
    const named = joinNamed([exactly(listed), space.chain.named('name')]);
    return [...space.standIns.find(named, NEW_ROLE), ...named.values];
  }

  /** Any ClusterRole can be made a part, so it takes only one that may be both written and escalated. */
  private findPartName(rewrite: Rewrite, asked: ResourceAttributes): string {
    const { writer, escalator } = rewrite;
    if (!escalator) return asked.name;
    const fits = (name: string): boolean =>
      counts(
        this.trail.abilities.model.tryBy(writer.people, writer.source, { resource: { ...asked, name } }),
        this.trail.isSure,
      ) && this.tryInnerCheck(escalator, 'escalate', 'ClusterRole', '', name) !== undefined;
    return remember(this.partNames, rewrite, () =>
      fits(asked.name) ? asked.name : (this.listRoleNames(writer, escalator).find(fits) ?? asked.name),
    );
  }

  /** A name that no role has yet. */
  private findBindableName(allowed: Able, kind: string, namespace: string): string | undefined {
    const { cluster } = this.trail.abilities.model;
    return this.listRoleNames(allowed).find(
      (name) =>
        !cluster.objects.roles.has(`${kind} ${kind === 'Role' ? namespace : ''}/${name}`) &&
        this.tryInnerCheck(allowed, 'bind', kind, namespace, name),
    );
  }

  private get everything(): Offer['rights'] {
    return {
      rights: this.trail.abilities.model.sources.table.ofRules(EVERYTHING),
      from: 'a role that allows everything',
    };
  }

  private tryInnerCheck(allowed: Able, verb: string, kind: string, namespace: string, name: string): Path | undefined {
    const request = {
      resource: resourceAttributes({
        verb,
        apiGroup: RBAC_GROUP,
        apiVersion: 'v1',
        resource: `${kind.toLowerCase()}s`,
        namespace,
        name,
      }),
    };
    const example = this.trail.abilities.model.tryBy(allowed.people, allowed.source, request);
    return (
      example &&
      this.trail.extend(allowed, {
        route: 'escalate',
        request,
        doubts: example.doubts,
        opening: allowed.ability.opening,
      })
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
      ...rights,
      holder: undefined,
      namespace: placeOf(binder),
      grant: undefined,
      doubt: undefined,
      isNew: true,
    };
    const before = { ...binder, path: joinPaths(receiver.path, binder.path, proof) };
    const path = this.trail.extend(before, { ...stepOf(binder.ability, route), gives: people, role, puts: source });
    if (!path) return;
    this.trail.act({ people, source, path });
    if (people.name === ACCOMPLICE) this.trail.hold(people, path);
  }

  private prepareAny(writer: Able, escalator: Able): void {
    this.addRewrite({ writer, rights: this.everything, proof: [], escalator });
  }

  private prepare(writer: Able, rights: Offer['rights'], proof: Path): void {
    this.addRewrite({ writer, rights, proof });
  }

  /** Strangers hold the roles that everyone does, and may escape a deny that stops the writer. */
  private addRewrite(rewrite: Rewrite): void {
    const { trail } = this;
    const place = placeOf(rewrite.writer);
    this.rewrites.addLeft(place, rewrite);
    // A Role can be bound only where it is, and bindings that need no new role go first, being plainer.
    if (place === '' || !this.offered.has(keyOfOffer(rewrite.writer, rewrite.rights)))
      trail.later(0, () => this.newRoles.addLeft(place, rewrite));
    if (!trail.isNew('roles of everyone')) return;
    for (const people of this.receivers.strangers.filter((stranger) => !trail.isHeldBy(stranger, 0)))
      for (const source of trail.abilities.model.sourcesOf(people)) this.addRoleHolder({ people, source, path: [] });
  }

  private addRoleHolder(holder: Actor): void {
    const { grant, namespace, isNew } = holder.source;
    if (grant && !isNew) this.rewrites.addRight(grant.source.roleRef.kind === 'Role' ? namespace : '', holder);
  }

  /** Bindings outlive their role. It stays in doubt, since the role may be what gives the right to make it again. */
  private remake(deleter: Able, rewrite: Rewrite, holder: Actor): void {
    const { kind = '', name = '' } = holder.source.grant?.source.roleRef ?? {};
    const role = {
      apiGroup: RBAC_GROUP,
      apiVersion: 'v1',
      resource: `${kind.toLowerCase()}s`,
      namespace: placeOf(deleter),
    };
    const request = [{ verb: 'delete', name }, { verb: 'deletecollection' }]
      .map((own) => ({ resource: resourceAttributes({ ...role, ...own }) }))
      .find((each) => this.trail.abilities.model.tryBy(deleter.people, deleter.source, each));
    const cause = `someone may delete ${kind} ${name}, and create it again with more rights; take one of those verbs away`;
    const deleted = request && this.trail.extend(deleter, { route: 'escalate', request, doubts: [{ cause }] });
    if (deleted) this.rewrite(rewrite, { ...holder, path: joinPaths(holder.path, deleted) }, true);
  }

  /** Whoever holds the role gets what is put into it. A role that aggregates gets it from a new part. */
  private rewrite(rewrite: Rewrite, holder: Actor, isDeleted: boolean = false): void {
    const { writer, rights, proof, escalator } = rewrite;
    const { trail } = this;
    const { model } = trail.abilities;
    const roleRef = holder.source.grant?.source.roleRef;
    const asked = writer.ability.request.resource;
    model.work.spend();
    if (!roleRef || !asked) return;
    const held = proof.at(-1)?.source;
    // Among several people, the chain may stop the one who has the rights and not the one who holds the role.
    const isAlike = (): boolean =>
      !trail.isSingledOut({ people: writer.people, source: held }) &&
      (model.chain.entries.length === 0 ||
        model.keyOf(holder.people, holder.source.holder) === model.keyOf(writer.people, held?.holder));
    if (holder.people === writer.people && !escalator && isAlike()) return;
    const existing = model.cluster.objects.roles.get(`${roleRef.kind} ${asked.namespace}/${roleRef.name}`);
    const isByPart = Boolean(existing?.aggregationRule);
    if (asked.verb === 'create' && existing && !isByPart && !isDeleted)
      return this.remaking.addRight(asked.namespace, [rewrite, holder]);
    const name = asked.verb === 'create' ? '' : isByPart ? this.findPartName(rewrite, asked) : roleRef.name;
    const request = { resource: { ...asked, name } };
    const example = model.tryBy(writer.people, writer.source, request);
    const allowed = escalator ? this.tryInnerCheck(escalator, 'escalate', roleRef.kind, asked.namespace, name) : proof;
    if (!example || !allowed || (trail.isSure && allowed.some(({ doubts }) => doubts.length > 0))) return;
    const source: Source = {
      ...holder.source,
      rights: rights.rights,
      from: rights.from,
      doubt: undefined,
      isNew: true,
    };
    const before = { ...writer, path: joinPaths(holder.path, writer.path, allowed) };
    const path = trail.extend(before, {
      route: 'escalate',
      request,
      doubts: example.doubts,
      opening: 'writeRole',
      role: roleRef,
      gives: holder.people,
      puts: source,
    });
    const sort = trail.isSingledOut(holder) ? source.grant?.binding : model.keyOf(holder.people, source.holder);
    const key = `rewritten ${trail.idOf(holder.people)} ${sort} ${source.namespace} ${rights.rights.id}`;
    if (!path || !trail.isNew(key)) return;
    trail.act({ people: holder.people, source, path });
    if (holder.people.name === ACCOMPLICE && this.receivers.needsAccomplice) trail.hold(holder.people, path);
  }
}

/** The roles of each namespace, with the widest first. */
export function indexRoles(
  rightsOf: (role: RbacRole) => Source['rights'],
  roles: Iterable<RbacRole>,
): (namespace: string) => [RbacRole, Source['rights']][] {
  const byNamespace = new Map<string, [RbacRole, Source['rights']][]>();
  for (const role of roles) {
    const own = remember(byNamespace, role.metadata.namespace, () => []);
    if (role.metadata.name === 'cluster-admin') own.unshift([role, rightsOf(role)]);
    else own.push([role, rightsOf(role)]);
  }
  return (namespace) => byNamespace.get(namespace) ?? [];
}
