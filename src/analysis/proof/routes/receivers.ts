/** Chooses whom rights are bound to, since binding each role to each identity would take too long. */
import { ANONYMOUS, type People } from '../model/people.js';
import type { Rights } from '../model/sources.js';
import type { Identities } from './identities.js';
import { type Actor, Meeting, type Trail } from './steps.js';
import type { OpeningName, Route } from './table.js';

export const ACCOMPLICE = 'accomplice';

export type Receiver = Pick<Actor, 'people' | 'path'>;

/** Rights that can be bound, in a namespace or, where `place` is empty, in the whole cluster. */
export interface Gift {
  place: string;
  rights: Rights;
  giveTo(receiver: Receiver): void;
}

/** The rights that do more together with another identity's than alone. */
const POOLED: readonly OpeningName[] = ['writeBinding', 'bind', 'writeRole', 'escalate'];
/** The routes with a step that takes several rights of one identity. */
const OF_SEVERAL_RIGHTS: readonly Route[] = ['binding', 'escalate', 'impersonate', 'certificate', 'grant'];
const CONSTRAINED = /^impersonate(-on)?:/;
const EVERYWHERE = '*';

const hasVerb = ({ sets }: Rights, fits: (verb: string) => boolean): boolean =>
  sets.some(({ verbs = [] }) => verbs.some(fits));
const hasConstrainedVerb = (rights: Rights): boolean => hasVerb(rights, (verb) => CONSTRAINED.test(verb));
const hasEveryVerb = (rights: Rights): boolean => hasVerb(rights, (verb) => verb === '*');

export class Receivers {
  /** One of each sort of identity, for when a deny may stop the strangers. */
  private readonly sorts = new Meeting<Gift, Receiver>((gift, receiver) => gift.giveTo(receiver));
  /** One of each sort for each right that they hold in a place, which a gift may complete. */
  private readonly pools = new Meeting<Gift, Receiver>((gift, receiver) => this.giveOnce(gift, receiver));
  /** An impersonation takes any number of rights, in several namespaces, so nobody stands for another here. */
  private readonly impersonators = new Meeting<Gift, Receiver>((gift, receiver) => this.giveOnce(gift, receiver));
  private hasAccompliceAPart: boolean | undefined;

  constructor(
    private readonly trail: Trail,
    private readonly identities: Identities,
  ) {}

  /** Those whom anyone can call on. */
  get strangers(): People[] {
    return [this.identities.named(ANONYMOUS), this.identities.named(ACCOMPLICE)];
  }

  /** Whether the rights of everyone who logs in include a part of a step, which a gift may complete. */
  get needsAccomplice(): boolean {
    const { abilities } = this.trail;
    this.hasAccompliceAPart ??= abilities.model
      .sourcesOf(this.identities.named(ACCOMPLICE))
      .some(
        ({ rights, holder }) =>
          holder !== undefined &&
          (hasConstrainedVerb(rights) ||
            abilities.openingsOf(rights).some(([, { route }]) => OF_SEVERAL_RIGHTS.includes(route))),
      );
    return this.hasAccompliceAPart;
  }

  add(receiver: Receiver): void {
    if (this.trail.isNew(`receiver ${this.sortOf(receiver.people)}`)) this.sorts.addRight('', receiver);
  }

  addHolder(holder: Actor): void {
    const { trail } = this;
    const { people, source } = holder;
    const { namespace, rights } = source;
    // Whoever has one gift from a binding gets the others too, which is not so for a role that was rewritten.
    const isGift = source.isNew && !source.grant;
    if (!isGift && this.mayMatter(rights)) {
      const sort = trail.isSingledOut(holder) ? `${trail.idOf(people)} apart` : people.key;
      if (trail.isNew(`pools ${namespace} ${rights.id} ${!source.doubt} ${sort}`))
        for (const key of [namespace || EVERYWHERE, '']) this.pools.addRight(key, holder);
    }
    if (people.acting) return;
    const isPartial = namespace === '' ? this.isAboutImpersonation(rights) : hasConstrainedVerb(rights);
    if (isPartial) this.addImpersonator('part', holder);
    if (!isGift && hasEveryVerb(rights)) this.addImpersonator('every verb', holder);
  }

  offer(gift: Gift): void {
    const { trail } = this;
    const { place, rights } = gift;
    const openings = trail.abilities.openingsOf(rights);
    if (place === '' || openings.some(([opening]) => POOLED.includes(opening))) {
      for (const key of place ? [place, EVERYWHERE] : ['']) this.pools.addLeft(key, gift);
    }
    if (this.isAboutImpersonation(rights) || hasEveryVerb(rights)) this.impersonators.addLeft('part', gift);
    // A star covers the constrained verbs too.
    if (hasConstrainedVerb(rights)) this.impersonators.addLeft('every verb', gift);
    // Whom the chain never stops, nobody can outdo, except by a grant, which takes a login.
    const needsLogin = openings.some(([, { route }]) => route === 'grant');
    for (const people of this.strangers) {
      gift.giveTo({ people, path: [] });
      if (needsLogin || (people.name === ANONYMOUS && this.needsAccomplice)) continue;
      if (trail.abilities.model.isNeverStopped(people) && !trail.isSingledOut({ people })) return;
    }
    this.sorts.addLeft('', gift);
  }

  private addImpersonator(key: string, receiver: Receiver): void {
    if (this.trail.isNew(`may impersonate ${key} ${this.trail.idOf(receiver.people)}`))
      this.impersonators.addRight(key, receiver);
  }

  private giveOnce(gift: Gift, receiver: Receiver): void {
    if (this.trail.isNew(`pooled ${this.trail.idOf(receiver.people)} ${gift.place} ${gift.rights.id}`))
      gift.giveTo(receiver);
  }

  private sortOf(people: People): string {
    return this.trail.isSingledOut({ people }) ? `${this.trail.idOf(people)} apart` : people.key;
  }

  /** Everyone holds a few harmless roles in the whole cluster, and each gift would go to all who are told apart. */
  private mayMatter(rights: Rights): boolean {
    const { abilities, goal } = this.trail;
    return abilities.openingsOf(rights).length > 0 || hasConstrainedVerb(rights) || abilities.mayReach(goal, rights);
  }

  private isAboutImpersonation(rights: Rights): boolean {
    return (
      hasConstrainedVerb(rights) ||
      this.trail.abilities.openingsOf(rights).some(([opening]) => opening === 'impersonate')
    );
  }
}
