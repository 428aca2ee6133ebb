/** The ways that a search for routes has found so far. */
import type { RequestSet } from '../../../kubernetes/model/request-set.js';
import type { Attributes } from '../../../kubernetes/model/target.js';
import type { GrantRole } from '../../../plugins/builtin.js';
import { addTo } from '../../../support/groups.js';
import type { Doubt } from '../model/formula.js';
import type { People } from '../model/people.js';
import type { Source } from '../model/sources.js';
import type { Abilities, Ability } from './abilities.js';
import type { OpeningName, Route } from './table.js';

/** Some people with one thing that they hold, and the steps that led there. */
export interface Actor {
  people: People;
  source: Source;
  path: Path;
}

/** An actor with one thing that they can do. */
export interface Able extends Actor {
  ability: Ability;
}

/** The namespace of the ability's request, or nothing for the whole cluster. */
export function placeOf({ ability }: Able): string {
  return ability.request.resource?.namespace ?? '';
}

export interface Step {
  route: Route | 'direct';
  people: People;
  /** Absent, with `request`, where the step is only to be someone. */
  source?: Source;
  request?: Attributes;
  opening?: OpeningName;
  doubts: readonly Doubt[];
  /** The name that the person must have. */
  name?: string;
  /** Whom the step lets the person act as. */
  gives?: People;
  /** The role that the step binds or rewrites, and what it then holds. */
  role?: { kind: string; name: string };
  puts?: Source;
  /** The role of `grants` that the step asks for. */
  asksFor?: GrantRole & { name: string };
  /** What the step's pod mounts. */
  mounts?: Attributes;
}

export type Path = readonly Step[];

/** Steps that take no request are free. */
export function lengthOf(path: Path): number {
  return path.reduce((sum, { request }) => sum + (request ? 1 : 0), 0);
}

export function joinPaths(...paths: Path[]): Path {
  return [...new Set(paths.flat())];
}

/** What each family of routes needs of the search. */
export interface Trail {
  abilities: Abilities;
  goal: RequestSet;
  /** Whether only steps that surely work count. */
  isSure: boolean;
  /** The actor's path with one more step. Undefined if that step is accepted, or is in doubt while `isSure` holds. */
  extend(
    actor: Pick<Actor, 'people' | 'path'> & Partial<Actor>,
    step: Omit<Step, 'people' | 'source'>,
  ): Path | undefined;
  /** As `extend`, with the ability's own request. */
  take(able: Able, route: Route, more?: Partial<Step>): Path | undefined;
  /** Whether `take` would give a path. */
  mayTake(able: Able, route: Route): boolean;
  /** As `take`, but only the first time that these people have the opening in that namespace. */
  takeOnce(able: Able, route: Route): Path | undefined;
  /** The ability's request puts the people under the person's control. */
  holdBy(able: Able, route: Route, people: People): void;
  /** Whether a route is accepted for this actor in particular, who therefore cannot stand for others. */
  isSingledOut: (actor: Pick<Actor, 'people'> & Partial<Actor>) => boolean;
  /** True the first time for each key. */
  isNew(key: string): boolean;
  idOf(people: People): number;
  /** The people are now under the person's control. */
  hold(people: People, path: Path): void;
  /** Whether a path of this length, or a shorter one, has led to the people. */
  isHeldBy(people: People, length: number): boolean;
  act(actor: Actor): void;
  /** The path gets to the goal. */
  arrive(path: Path | undefined): void;
  /** Runs the task once all shorter paths have been followed. */
  later(length: number, task: () => void): void;
  /** These openings can add nothing more in the namespace, whoever has them. */
  spend(namespace: string, ...openings: OpeningName[]): void;
}

export function stepOf({ request, doubts, opening }: Ability, route: Route): Omit<Step, 'people' | 'source'> {
  return { route, request, doubts, opening };
}

/** Calls `onPair` for each pair of a left and a right that come under the same key, in whichever order they come. */
export class Meeting<Left, Right> {
  private readonly lefts = new Map<string, Left[]>();
  private readonly rights = new Map<string, Right[]>();

  constructor(private readonly onPair: (left: Left, right: Right) => void) {}

  addLeft(key: string, left: Left): void {
    addTo(this.lefts, key, left);
    // What comes meanwhile makes its own pairs, and forEach leaves it out.
    this.rights.get(key)?.forEach((right) => this.onPair(left, right));
  }

  addRight(key: string, right: Right): void {
    addTo(this.rights, key, right);
    this.lefts.get(key)?.forEach((left) => this.onPair(left, right));
  }
}
