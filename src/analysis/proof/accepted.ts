/** The list `accept`: routes and warnings that someone has decided to live with. */
import * as z from 'zod';
import { nonEmpty, strictObject, timeMs } from '../../files/schema.js';
import { describeSubject, keyOf, type Subject, subjectOfUsername, usernameOf } from '../../kubernetes/model/rbac.js';
import { ROUTES } from './routes/table.js';

const SUBJECT_ADVICE = 'write a name, or { kind: User, Group or ServiceAccount, name, namespace }';

const subjectSchema = z.union(
  [
    nonEmpty.transform((name): Subject[] => [subjectOfUsername(name), { kind: 'Group', name, namespace: '' }]),
    strictObject({
      kind: z.enum(['User', 'Group', 'ServiceAccount']),
      name: nonEmpty,
      namespace: z.string().default(''),
    })
      .refine(
        ({ kind, namespace }) => (kind === 'ServiceAccount') === (namespace !== ''),
        'a ServiceAccount needs a namespace, and the other kinds take none',
      )
      .transform((subject): Subject[] => [subject]),
  ],
  SUBJECT_ADVICE,
);

export const acceptanceSchema = strictObject({
  route: z.enum(ROUTES, `is no route; write one of ${ROUTES.join(', ')}`).optional(),
  code: nonEmpty.optional(),
  subject: subjectSchema.optional(),
  reason: z.string('is required; say why this is acceptable').trim().min(1, 'must say why this is acceptable'),
  expires: timeMs.optional(),
}).refine(({ route, code }) => (route === undefined) !== (code === undefined), 'needs either route or code');

export type Acceptance = z.output<typeof acceptanceSchema>;

function describe({ route, code, subject }: Acceptance): string {
  const [first, second] = subject ?? [];
  const whom = first && (second ? JSON.stringify(second.name) : describeSubject(first));
  return `${route ? `the route ${route}` : `the code ${code}`}${whom ? ` for ${whom}` : ''}`;
}

function overlap(listed: readonly Subject[], subjects: readonly Subject[]): boolean {
  return subjects.some((subject) => listed.some((one) => keyOf(one) === keyOf(subject)));
}

export class Accepted {
  private readonly inForce: Acceptance[];
  private readonly used = new Set<Acceptance>();

  /** `at` is as `Date.now()` counts. */
  constructor(
    private readonly entries: readonly Acceptance[],
    at: number,
  ) {
    this.inForce = entries.filter(({ expires = Infinity }) => at < expires);
  }

  /** `subjects` are those whom the finding is about. An entry for any of them is enough. */
  has(key: 'route' | 'code', value: string, subjects: () => readonly Subject[] = () => []): boolean {
    const entry = this.inForce.find(
      (each) => each[key] === value && (!each.subject || overlap(each.subject, subjects())),
    );
    if (entry) this.used.add(entry);
    return entry !== undefined;
  }

  /** Whether some route is accepted for one of the subjects in particular. It does not count as a use of that entry. */
  singlesOut(subjects: () => readonly Subject[]): boolean {
    return this.inForce.some(({ route, subject }) => route && subject && overlap(subject, subjects()));
  }

  get usernames(): string[] {
    return this.inForce.flatMap(({ subject = [] }) => subject.flatMap((one) => usernameOf(one) ?? []));
  }

  get applied(): string[] {
    return [...this.used].map((entry) => `${describe(entry)}: ${entry.reason}`);
  }

  /** The entries that have expired, and those that set nothing aside though this run looked for their kind. */
  listStale(wasLookedFor: (entry: Acceptance) => boolean): string[] {
    return this.entries.flatMap((entry) => {
      if (!this.inForce.includes(entry))
        return `${describe(entry)} expired at ${new Date(entry.expires ?? 0).toISOString()}`;
      return wasLookedFor(entry) && !this.used.has(entry) ? `${describe(entry)} set nothing aside` : [];
    });
  }
}
