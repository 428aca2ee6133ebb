/** What the routes that bind roles and those that write them both have to ask. */
import { RBAC_GROUP } from '../../../kubernetes/model/rbac-objects.js';
import { type Attributes, resourceAttributes } from '../../../kubernetes/model/target.js';
import { exactly } from '../model/concerns.js';
import { EVERYTHING, type Source } from '../model/sources.js';
import { joinNamed } from '../model/values.js';
import type { Able, Actor, Path, Trail } from './steps.js';

/** What a role holds. */
export type Content = Pick<Source, 'rights' | 'from'>;

/** Someone who may write roles in a place, and what they may put into one. */
export interface Rewrite {
  writer: Able;
  rights: Content;
  proof: Path;
  escalator?: Able;
}

export const NEW_ROLE = 'witness';

export function everythingIn({ abilities }: Trail): Content {
  return { rights: abilities.model.sources.table.ofRules(EVERYTHING), from: 'a role that allows everything' };
}

export function proofOfHolding({ people, source, path }: Actor): Path {
  return path.concat({ route: 'direct', people, source, doubts: source.doubt ? [source.doubt] : [] });
}

/** A name of each class that the chain or these people's rights tell apart. */
export function listRoleNames({ abilities }: Trail, ...ables: Able[]): string[] {
  const { space } = abilities.model;
  const listed = ables.flatMap(({ source }) => [...source.rights.names]);
  const named = joinNamed([exactly(listed), space.chain.named('name')]);
  return [...space.standIns.find(named, NEW_ROLE), ...named.values];
}

export function askAboutRole(verb: string, kind: string, namespace: string, name: string): Attributes {
  const resource = `${kind.toLowerCase()}s`;
  return { resource: resourceAttributes({ verb, apiGroup: RBAC_GROUP, apiVersion: 'v1', resource, namespace, name }) };
}

/** The apiserver asks `bind` and `escalate` inside the request that writes a binding or a role. */
export function tryInnerCheck(
  trail: Trail,
  allowed: Able,
  verb: string,
  kind: string,
  namespace: string,
  name: string,
): Path | undefined {
  const request = askAboutRole(verb, kind, namespace, name);
  const example = trail.abilities.model.tryBy(allowed.people, allowed.source, request);
  const { opening } = allowed.ability;
  return example && trail.extend(allowed, { route: 'escalate', request, doubts: example.doubts, opening });
}
