/** The routes that change RBAC: binding a role, and writing one. */
import { RBAC_GROUP, type RbacRole } from '../../../kubernetes/model/rbac-objects.js';
import { resourceAttributes } from '../../../kubernetes/model/target.js';
import { remember } from '../../../support/remember.js';
import { ANONYMOUS } from '../model/people.js';
import { EVERYTHING, type Source } from '../model/sources.js';
import type { Identities } from './identities.js';
import type { OpeningName } from './table.js';
import { type Able, type Actor, joinPaths, Meeting, type Path, type Step, stepOf, type Trail } from './steps.js';

export const ACCOMPLICE = 'accomplice';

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

type Receiver = Pick<Actor, 'people' | 'path'>;

/** Someone who may write bindings, with their right to bind roles if they have one. */
interface Binder {
  binder: Able;
  allowed?: Able;
}

/** The rights that do more together with another identity's than alone. */
const POOLED: readonly OpeningName[] = ['writeBinding', 'bind', 'writeRole', 'escalate'];
const DEFAULT_ROLES = ['cluster-admin', 'admin', 'edit', 'view'];
const NEW_ROLE = 'witness';
const EVERYWHERE = '*';
const placeOf = ({ ability }: Able): string => ability.request.resource?.namespace ?? '';

export class RbacRoutes {
  /** Those who may write bindings or roles, with what they hold themselves and so can pass on. */
  private readonly passing = new Meeting<Able, Actor>((writer, holder) =>
    writer.ability.opening === 'writeBinding'
      ? this.offerHeld(writer, holder)
      : this.prepare(writer, holder.source, this.proofOfHolding(holder)),
  );
  private readonly binds = new Meeting<Able, Able>((binder, allowed) => this.offerAny(binder, allowed));
  private readonly offers = new Meeting<Offer, Receiver>((offer, receiver) => this.bind(offer, receiver));
  private readonly pools = new Meeting<Offer, Receiver>((offer, receiver) => this.pool(offer, receiver));
  private readonly newRoles = new Meeting<Rewrite, Binder>((rewrite, binder) => this.offerNew(rewrite, binder));
  private readonly escalations = new Meeting<Able, Able>((writer, allowed) => this.prepareAny(writer, allowed));
  private readonly rewrites = new Meeting<Rewrite, Actor>((rewrite, holder) => this.rewrite(rewrite, holder));

  constructor(
    private readonly trail: Trail,
    private readonly identities: Identities,
    /** Each role with the rights that it gives, by its namespace. */
    private readonly rolesIn: (namespace: string) => readonly [RbacRole, Source['rights']][],
  ) {}

  addReceiver(receiver: Receiver): void {
    if (this.trail.isNew(`receiver ${receiver.people.key}`)) this.offers.addRight('', receiver);
  }

  addHolder(holder: Actor): void {
    const { people, source } = holder;
    const { grant, namespace, rights } = source;
    if (!rights.rules) return;
    const id = this.trail.idOf(people);
    if (this.trail.isNew(`holds ${id} ${namespace} ${rights.id} ${!source.doubt}`))
      this.passing.addRight(`${id} ${namespace || EVERYWHERE}`, holder);
    if (!source.isNew && this.trail.isNew(`pools ${namespace} ${rights.id} ${!source.doubt}`)) {
      this.pools.addRight(namespace || EVERYWHERE, holder);
      this.pools.addRight('', holder);
    }
    if (grant && !source.isNew) this.rewrites.addRight(grant.source.roleRef.kind === 'Role' ? namespace : '', holder);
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
    if (opening === 'escalate') return this.escalations.addRight(here, able);
    if (!trail.isNew(`${opening} ${here} ${opening === 'writeRole' && JSON.stringify(request)}`)) return;
    if (opening === 'writeBinding') this.addBinder({ binder: able });
    this.passing.addLeft(here, able);
    this.passing.addLeft(everywhere, able);
    (opening === 'writeBinding' ? this.binds : this.escalations).addLeft(here, able);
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

  /** With `escalate`, a role can be made to allow everything. */
  private offerNew({ writer, escalator }: Rewrite, { binder, allowed }: Binder): void {
    const asked = writer.ability.request.resource;
    if (!asked || !escalator) return;
    const role = { kind: asked.namespace ? 'Role' : 'ClusterRole', name: NEW_ROLE };
    const cause = 'someone may bind a role that is empty, and then fill it by the verb escalate; take that verb away';
    const isPlain = allowed !== undefined && asked.verb === 'create';
    if (!isPlain && asked.verb === 'create') return;
    const escalating = isPlain
      ? this.tryInnerCheck(escalator, 'escalate', role.kind, asked.namespace, '')
      : escalator.path;
    const binding = isPlain ? this.tryInnerCheck(allowed, 'bind', role.kind, placeOf(binder), NEW_ROLE) : [];
    const puts = { ...this.everything, holder: undefined, namespace: asked.namespace };
    const doubts = isPlain ? writer.ability.doubts : [{ cause }];
    const written =
      escalating &&
      this.trail.extend(
        { ...writer, path: joinPaths(writer.path, escalating) },
        { ...stepOf(writer.ability, 'escalate'), doubts, role, puts },
      );
    if (written && binding)
      this.offer({ binder, rights: this.everything, role, route: 'escalate', proof: joinPaths(written, binding) });
  }

  private pool(offer: Offer, receiver: Receiver): void {
    const key = `pooled ${this.trail.idOf(receiver.people)} ${placeOf(offer.binder)} ${offer.rights.rights.id}`;
    if (receiver.people !== offer.binder.people && this.trail.isNew(key)) this.bind(offer, receiver);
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
    const { trail, identities } = this;
    const { binder, rights, route, proof } = offer;
    if (trail.isSure && proof.some(({ doubts }) => doubts.length > 0)) return;
    if (!trail.mayTake(binder, route)) return;
    if (!trail.isNew(`offer ${placeOf(binder)} ${rights.rights.id}`)) return;
    const place = placeOf(binder);
    if (place === '' || trail.abilities.openingsOf(rights.rights).some(([opening]) => POOLED.includes(opening))) {
      for (const key of place ? [place, EVERYWHERE] : ['']) this.pools.addLeft(key, offer);
    }
    const strangers = [identities.named(ANONYMOUS), identities.named(ACCOMPLICE)];
    // Whom the chain never stops, nobody can outdo.
    for (const people of strangers) {
      this.bind(offer, { people, path: [] });
      if (trail.abilities.model.isNeverStopped(people)) return;
    }
    this.offers.addLeft('', offer);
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
    const rewrite = { writer, rights: this.everything, proof: [], escalator };
    this.rewrites.addLeft(placeOf(writer), rewrite);
    this.newRoles.addLeft(placeOf(writer), rewrite);
  }

  private prepare(writer: Able, rights: Offer['rights'], proof: Path): void {
    this.rewrites.addLeft(placeOf(writer), { writer, rights, proof });
  }

  /** Whoever holds the role gets what is put into it. A role that aggregates gets it from a new part. */
  private rewrite({ writer, rights, proof, escalator }: Rewrite, holder: Actor): void {
    const { trail } = this;
    const { model } = trail.abilities;
    const roleRef = holder.source.grant?.source.roleRef;
    const asked = writer.ability.request.resource;
    model.work.spend();
    if (!roleRef || !asked || (holder.people === writer.people && !escalator)) return;
    const existing = model.cluster.objects.roles.get(`${roleRef.kind} ${asked.namespace}/${roleRef.name}`);
    const isByPart = Boolean(existing?.aggregationRule);
    if (asked.verb === 'create' && existing && !isByPart) return;
    const name = asked.verb === 'create' ? '' : isByPart ? asked.name : roleRef.name;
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
    const key = `rewritten ${trail.idOf(holder.people)} ${model.keyOf(holder.people, source.holder)} ${source.namespace} ${rights.rights.id}`;
    if (path && trail.isNew(key)) trail.act({ people: holder.people, source, path });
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
