/** The route `token`, and the accounts that other routes lead to. */
import type { People } from '../model/people.js';
import { BOOTSTRAPPING, type Identities } from './identities.js';
import { type Able, joinPaths, lengthOf, Meeting, type Path, type Trail } from './steps.js';
import type { Route } from './table.js';

export const EVERY_NAMESPACE = '*';

const MAY_BOOTSTRAP = {
  cause: 'a Secret in kube-system may hold a bootstrap token; take away the right that gets to those Secrets',
};

export class TokenRoutes {
  private readonly minting = new Meeting<Path, Able>((written, reader) =>
    this.readTokens({ ...reader, path: joinPaths(written, reader.path) }),
  );
  private readonly heldNamespaces = new Set<string>();

  constructor(
    private readonly trail: Trail,
    private readonly identities: Identities,
  ) {}

  use(able: Able): void {
    const { trail } = this;
    const { opening, isWide, request } = able.ability;
    const namespace = request.resource?.namespace ?? '';
    if (opening === 'mintToken') return this.mintTokens(able, namespace);
    // A Secret that a role names holds a token only if someone can make it so.
    if (opening === 'readSecret') return isWide ? this.readTokens(able) : this.minting.addRight(namespace, able);
    if (opening === 'writeBootstrapToken') return trail.holdBy(able, 'certificate', BOOTSTRAPPING);
    const written = trail.takeOnce(able, 'token');
    if (written) this.minting.addLeft(namespace, written);
  }

  /** For a right that may hold for some accounts of a namespace and not for others. Only new `means` try them again. */
  tryAccounts(able: Able, route: Route, identityOf: (name: string) => People, means: number = 0): void {
    const { trail, identities } = this;
    const { people, source, ability } = able;
    const asked = ability.request.resource;
    if (!asked) return;
    const { verb, namespace } = asked;
    const holder = `${trail.idOf(people)} ${trail.abilities.model.keyOf(people, source.holder)} ${source.rights.id}`;
    if (!trail.isNew(`${means} ${verb} ${namespace} ${asked.name} ${holder} ${trail.mayTake(able, route)}`)) return;
    for (const name of new Set([...identities.accountsIn(namespace), ...(ability.isWide ? [] : [asked.name])])) {
      if (this.isHeldAsSoon(namespace, name, able)) continue;
      const forAccount = trail.abilities.forName(people, source, ability, name);
      if (forAccount) trail.holdBy({ ...able, ability: forAccount }, route, identityOf(name));
    }
    // A name that only a pattern picks out has no other way onto the list.
    if (ability.isWide) trail.holdBy(able, route, identityOf(asked.name));
  }

  /** The last step of `path` gives the token of any account there. */
  holdAccounts(namespace: string, path: Path | undefined): void {
    const { trail, identities, heldNamespaces } = this;
    const last = path?.at(-1);
    if (!path || !last) return;
    this.spendAccounts(namespace);
    trail.later(lengthOf(path), () => {
      if (heldNamespaces.has(EVERY_NAMESPACE) || heldNamespaces.has(namespace)) return;
      heldNamespaces.add(namespace);
      // Each way to all the accounts there is also a way to the Secrets.
      if (!trail.isSure && (namespace === EVERY_NAMESPACE || namespace === 'kube-system')) {
        const step = { ...last, gives: BOOTSTRAPPING, doubts: [...last.doubts, MAY_BOOTSTRAP] };
        trail.later(lengthOf(path) + 1, () => trail.hold(BOOTSTRAPPING, [...path.slice(0, -1), step]));
      }
      for (const place of namespace === EVERY_NAMESPACE ? trail.abilities.namespaces : [namespace]) {
        for (const name of identities.accountsIn(place)) {
          const gives = identities.account(place, name);
          trail.hold(gives, [...path.slice(0, -1), { ...last, gives }]);
        }
      }
    });
  }

  private isHeldAsSoon(namespace: string, name: string, { path }: Able): boolean {
    return this.trail.isHeldBy(this.identities.account(namespace, name), lengthOf(path) + 1);
  }

  private mintTokens(able: Able, namespace: string): void {
    const { identities } = this;
    this.tryAccounts(able, 'token', (name) => identities.account(namespace, name));
    const areAllHeld = identities.accountsIn(namespace).every((name) => this.isHeldAsSoon(namespace, name, able));
    if (areAllHeld) this.spendAccounts(namespace);
  }

  private readTokens(able: Able): void {
    this.holdAccounts(able.ability.request.resource?.namespace || EVERY_NAMESPACE, this.trail.take(able, 'token'));
  }

  /** Once all of a namespace's accounts are held, the other ways to their tokens add nothing. */
  private spendAccounts(namespace: string): void {
    this.trail.spend(namespace, 'mintToken', 'impersonate');
    if (namespace !== 'kube-system') this.trail.spend(namespace, 'readSecret', 'writeSecret');
  }
}
