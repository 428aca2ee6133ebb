/** The routes that change a role which someone already holds. */
import type { ResourceAttributes } from '../../../../gen/kubeauth/plugin/v1/authorizer.js';
import { remember } from '../../../support/remember.js';
import type { Source } from '../model/sources.js';
import { counts } from './identities.js';
import { ACCOMPLICE, type Receivers } from './receivers.js';
import { askAboutRole, listRoleNames, type Rewrite, tryInnerCheck } from './role-rights.js';
import { type Able, type Actor, joinPaths, Meeting, placeOf, type Trail } from './steps.js';

export class RewriteRoutes {
  private readonly rewrites = new Meeting<Rewrite, Actor>((rewrite, holder) => this.rewrite(rewrite, holder));
  private readonly remaking = new Meeting<Able, [Rewrite, Actor]>((deleter, pair) => this.remake(deleter, ...pair));
  private readonly partNames = new Map<Rewrite, string>();
  private hasStrangers = false;

  constructor(
    private readonly trail: Trail,
    private readonly receivers: Receivers,
  ) {}

  /** Strangers hold the roles that everyone does, and may escape a deny that stops the writer. */
  addRewrite(rewrite: Rewrite): void {
    const { trail } = this;
    this.rewrites.addLeft(placeOf(rewrite.writer), rewrite);
    if (this.hasStrangers) return;
    this.hasStrangers = true;
    for (const people of this.receivers.strangers.filter((stranger) => !trail.isHeldBy(stranger, 0)))
      for (const source of trail.abilities.model.sourcesOf(people)) this.addHolder({ people, source, path: [] });
  }

  addDeleter(able: Able): void {
    const { people, source } = able;
    const holder = this.trail.abilities.model.keyOf(people, source.holder);
    if (this.trail.isNew(`deletes ${placeOf(able)} ${holder} ${source.rights.id}`))
      this.remaking.addLeft(placeOf(able), able);
  }

  addHolder(holder: Actor): void {
    const { grant, namespace, isNew } = holder.source;
    if (grant && !isNew) this.rewrites.addRight(grant.source.roleRef.kind === 'Role' ? namespace : '', holder);
  }

  /** Bindings outlive their role. It stays in doubt, since the role may be what gives the right to make it again. */
  private remake(deleter: Able, rewrite: Rewrite, holder: Actor): void {
    const { kind = '', name = '' } = holder.source.grant?.source.roleRef ?? {};
    const place = placeOf(deleter);
    const request = [askAboutRole('delete', kind, place, name), askAboutRole('deletecollection', kind, place, '')].find(
      (each) => this.trail.abilities.model.tryBy(deleter.people, deleter.source, each),
    );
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
    const allowed = escalator
      ? tryInnerCheck(this.trail, escalator, 'escalate', roleRef.kind, asked.namespace, name)
      : proof;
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

  /** Any ClusterRole can be made a part, so it takes only one that may be both written and escalated. */
  private findPartName(rewrite: Rewrite, asked: ResourceAttributes): string {
    const { writer, escalator } = rewrite;
    if (!escalator) return asked.name;
    const fits = (name: string): boolean =>
      counts(
        this.trail.abilities.model.tryBy(writer.people, writer.source, { resource: { ...asked, name } }),
        this.trail.isSure,
      ) && tryInnerCheck(this.trail, escalator, 'escalate', 'ClusterRole', '', name) !== undefined;
    return remember(this.partNames, rewrite, () =>
      fits(asked.name) ? asked.name : (listRoleNames(this.trail, writer, escalator).find(fits) ?? asked.name),
    );
  }
}
