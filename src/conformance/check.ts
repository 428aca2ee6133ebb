import { status as Status } from '@grpc/grpc-js';
import type * as z from 'zod';
import { CodedError } from '../support/errors.js';
import { redact } from '../support/text.js';
import type { Connection, UnaryOptions } from './connection.js';
import { ROLES, type Answer, type describeSchema, type Role } from './messages.js';

/** What the checks know about the plugin. */
export interface PluginUnderTest {
  connection: Connection;
  roles: readonly Role[];
  capabilities: z.infer<typeof describeSchema>['capabilities'];
  /** Ordinary requests for each role, the author's cases among them. */
  samples: Record<Role, [object, ...object[]]>;
}

export interface Check {
  /** Never changes, and never names another rule. */
  id: string;
  /** The file of the contract, and what it requires. */
  rule: string;
  /** What to change when it fails. */
  advice: string;
  /** The contract allows it, so it fails only a strict run. */
  isWarning?: boolean;
  /** Throws a Violation or a Skip. */
  run(subject: PluginUnderTest): Promise<void>;
}

export class Skip extends CodedError {
  readonly code = 'SKIPPED';
}

const SHOWN_CHARACTERS = 400;

const HEALTH_STATUSES = ['UNKNOWN', 'SERVING', 'NOT_SERVING', 'SERVICE_UNKNOWN'];

/** The name of an enum's value. A response's role shows in the fields beside it. */
function nameOf(holder: object, key: string, value: number): string | undefined {
  if (key === 'code') return Status[value];
  if (key === 'status') return HEALTH_STATUSES[value];
  if (key !== 'decision' && key !== 'outcome') return undefined;
  const outcomeRole = 'certificate' in holder ? 'sign' : 'audiences' in holder ? 'authenticate' : 'enrich';
  const { verdicts } = ROLES[key === 'decision' ? 'authorize' : outcomeRole];
  return ['unspecified', ...verdicts][value] ?? `unknown (${value})`;
}

function show(value: unknown, token: string = ''): string {
  function replace(this: object, key: string, field: unknown): unknown {
    if (typeof field === 'number') return nameOf(this, key, field) ?? field;
    if (typeof field !== 'string') return field;
    // An author's cases hold real tokens.
    return key === 'token' ? `[a token of ${field.length} characters]` : redact(field, token);
  }
  const text = typeof value === 'string' ? redact(value, token) : JSON.stringify(value, replace);
  return text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}... (${text.length} characters)` : text;
}

export class Violation extends CodedError {
  readonly code = 'VIOLATION';
  readonly sent: string;
  readonly received: string;

  constructor(sent: unknown, received: unknown) {
    super('a rule of the contract is broken');
    const token = sent instanceof Object && 'token' in sent && typeof sent.token === 'string' ? sent.token : '';
    this.sent = show(sent);
    this.received = show(received, token);
  }
}

export function demand(holds: boolean | undefined, sent: unknown, received: unknown): asserts holds {
  if (!holds) throw new Violation(sent, received);
}

/** Asks, and demands one of the role's verdicts. */
export async function verdictOf(
  { connection }: PluginUnderTest,
  role: Role,
  request: object,
  options?: UnaryOptions,
): Promise<Answer> {
  const answer = await connection.ask(role, request, options);
  demand(answer.result !== 'failure', request, answer);
  return answer;
}

export function asWarnings(checks: readonly Check[]): Check[] {
  return checks.map((check) => ({ ...check, isWarning: true }));
}

/** Skips the checks unless the plugin has the role. */
export function forRole(role: Role, checks: readonly Check[]): Check[] {
  return checks.map((check) => ({
    ...check,
    id: `${role}.${check.id}`,
    run: (subject) =>
      subject.roles.includes(role) ? check.run(subject) : Promise.reject(new Skip(`the plugin does not ${role}`)),
  }));
}

/** What must be the same when a request is repeated. */
export function gist({ result, response }: Answer): string {
  return result === 'authenticated' ? `${result} as ${response?.user?.username}` : result;
}
