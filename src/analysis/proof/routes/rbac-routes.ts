/** Brings together the rights that it takes to change RBAC, where one identity has them in one place. */
import { BindingRoutes } from './binding-routes.js';
import type { Identities } from './identities.js';
import { type Receiver, Receivers } from './receivers.js';
import { RewriteRoutes } from './rewrite-routes.js';
import type { RoleIndex } from './role-index.js';
import { everythingIn, proofOfHolding, type Rewrite } from './role-rights.js';
import { type Able, type Actor, Meeting, placeOf, type Trail } from './steps.js';

const EVERYWHERE = '*';

export class RbacRoutes {
  /** Those who may write bindings or roles, with what they hold themselves and so can pass on. */
  private readonly passing = new Meeting<Able, Actor>((writer, holder) =>
    writer.ability.opening === 'writeBinding'
      ? this.bindings.offerHeld(writer, holder)
      : this.addRewrite({ writer, rights: holder.source, proof: proofOfHolding(holder) }),
  );
  private readonly binds = new Meeting<Able, Able>((binder, allowed) => this.bindings.offerAny(binder, allowed));
  private readonly escalations = new Meeting<Able, Able>((writer, escalator) =>
    this.addRewrite({ writer, rights: everythingIn(this.trail), proof: [], escalator }),
  );
  private readonly receivers: Receivers;
  private readonly bindings: BindingRoutes;
  private readonly rewrites: RewriteRoutes;

  constructor(
    private readonly trail: Trail,
    identities: Identities,
    roles: RoleIndex,
  ) {
    this.receivers = new Receivers(trail, identities);
    this.bindings = new BindingRoutes(trail, this.receivers, roles);
    this.rewrites = new RewriteRoutes(trail, this.receivers);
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
    this.rewrites.addHolder(holder);
  }

  use(able: Able): void {
    const { trail } = this;
    const { opening, request } = able.ability;
    const here = `${trail.idOf(able.people)} ${placeOf(able)}`;
    if (!trail.mayTake(able, opening === 'writeBinding' ? 'binding' : 'escalate')) {
      // With `binding` accepted, a binder can still use the verb `bind`.
      if (opening !== 'writeBinding') return;
      this.binds.addLeft(here, able);
      return this.bindings.addBinder({ binder: able });
    }
    if (opening === 'bind') return this.binds.addRight(here, able);
    if (opening === 'deleteRole') return this.rewrites.addDeleter(able);
    if (opening === 'escalate') return this.escalations.addRight(here, able);
    const { verb, resource, name } = request.resource ?? {};
    const kind = opening === 'writeRole' ? `${verb} ${resource} ${name}` : trail.mayTake(able, 'escalate');
    if (!trail.isNew(`${opening} ${here} ${kind}`)) return;
    if (opening === 'writeBinding') this.bindings.addBinder({ binder: able });
    this.passing.addLeft(here, able);
    this.passing.addLeft(`${trail.idOf(able.people)} ${EVERYWHERE}`, able);
    (opening === 'writeBinding' ? this.binds : this.escalations).addLeft(here, able);
  }

  private addRewrite(rewrite: Rewrite): void {
    this.rewrites.addRewrite(rewrite);
    this.bindings.addRewrite(rewrite);
  }
}
