import { type Command, InvalidArgumentError, Option } from 'commander';
import type { LockSubject, SubjectFlags } from '../access/lock-subject.js';
import type { AddedLock, ListedLock } from '../access/locks.js';
import type { Session, Target } from '../access/session.js';
import { ExplainedError } from '../support/errors.js';
import { formatTable } from '../support/table.js';
import { cleanText } from '../support/text.js';
import { outputOption, parseName, parseTtl, repeatable, withoutType } from './options.js';

const SUBJECT_FLAGS = '--user, --group, --certificate or --token-file';
const MAX_MESSAGE_LENGTH = 512;
const LIMITS: Record<string, string> = {
  webhook:
    'Behind the webhook, a lock ends no open stream, and the apiserver may keep an earlier answer for its cache time.',
  proxy: 'The proxy stops only what comes through it. A credential that the apiserver itself takes still works there.',
};

interface Flags extends SubjectFlags {
  kubeconfig?: string[];
  context?: string[];
  output: string;
}

function parseMessage(text: string): string {
  if ([...text].length <= MAX_MESSAGE_LENGTH) return text;
  throw new InvalidArgumentError(`Give at most ${MAX_MESSAGE_LENGTH} characters.`);
}

/** Commander would keep the last value, and leave the others unlocked without a word. */
function once(parse: (text: string) => string = String): (text: string, earlier: string | undefined) => string {
  return (text, earlier) => {
    if (earlier === undefined) return parse(text);
    throw new InvalidArgumentError('Give it once, and run the command again for each other subject.');
  };
}

function listTargets({ kubeconfig: files = [], context: contexts = [] }: Flags, command: Command): Target[] {
  if (files.length <= 1 && contexts.length > 0) return contexts.map((context) => ({ kubeconfig: files[0], context }));
  if (contexts.length > 1 && contexts.length !== files.length)
    command.error('error: with several --kubeconfig, give one --context for all, or one for each');
  const targets = files.map((kubeconfig, index) => ({ kubeconfig, context: contexts[index] ?? contexts[0] }));
  return targets.length > 0 ? targets : [{}];
}

/** Works on all clusters at once, so that one which is down delays no other, and prints a report for each. */
async function runOnEach<Result extends object>(
  flags: Flags,
  command: Command,
  work: (session: Session) => Promise<Result>,
  format: (result: Result) => string,
): Promise<void> {
  const { withSession } = await import('../access/session.js');
  const targets = listTargets(flags, command);
  const attempt = async (session: Session): Promise<object> => {
    const cluster = session.title;
    try {
      const result = await work(session);
      if (flags.output === 'text')
        console.log(targets.length > 1 ? `${cluster}:\n${format(result)}\n` : format(result));
      return { cluster, ...result };
    } catch (error) {
      if (!(error instanceof ExplainedError)) throw error;
      console.error(`kube-auth-bridge: ${error.message}`);
      process.exitCode = 1;
      return { cluster, error: error.message };
    }
  };
  const reports = await Promise.all(targets.map((target) => withSession(target, attempt)));
  if (flags.output === 'json') console.log(JSON.stringify(reports, null, 2));
}

function describeSubject({ user, group, credentialId, holder }: ListedLock): string {
  if (user !== undefined) return `user ${user}`;
  return group === undefined ? `credential ${credentialId}${holder ? ` of ${holder}` : ''}` : `group ${group}`;
}

function formatAdded(lock: AddedLock, { note }: LockSubject): string {
  const { name, expires, bridges, failure } = lock;
  const rows = bridges.map((item) => [item.name, item.front, item.binds ? 'yes' : 'no', item.reason ?? '']);
  const fronts = new Set(bridges.filter(({ binds }) => binds).map(({ front }) => front));
  return [
    cleanText(`${name} is a lock on the ${describeSubject(lock)}${expires ? `, until ${expires}` : ''}.`),
    rows.length > 0 && formatTable([['BRIDGE', 'FRONT', 'BINDS', 'NOTE'], ...rows]),
    ...Object.entries(LIMITS).map(([front, limit]) => fronts.has(front) && limit),
    lock.credentialId === undefined && 'It holds for exactly that name, so check its prefix and letter case.',
    note && `Note: ${note}.`,
    failure && `NOT STOPPED: ${failure}.`,
  ]
    .filter(Boolean)
    .join('\n');
}

function formatLocks({ locks }: { locks: ListedLock[] }): string {
  const rows = locks.map((lock) => [
    lock.name,
    describeSubject(lock),
    `${lock.expires ?? 'never'}${lock.hasExpired ? ' (expired)' : ''}`,
    lock.hasExpired ? '' : `${lock.bridges.filter(({ binds }) => binds).length} of ${lock.bridges.length}`,
    lock.message,
  ]);
  return rows.length > 0 ? formatTable([['NAME', 'LOCKS', 'EXPIRES', 'BOUND AT', 'MESSAGE'], ...rows]) : 'No locks.';
}

async function subjectOf(flags: Flags): Promise<LockSubject | undefined> {
  return (await import('../access/lock-subject.js')).readSubject(flags);
}

export function addLock(program: Command): void {
  const lock = program.command('lock').description('deny everything to a user, a group or one credential');
  const subcommand = (name: string, description: string): Command => {
    const subjects = [
      new Option('--user <name>', 'as Kubernetes sees it, with any prefix').argParser(once(parseName)),
      new Option('--group <name>', 'everyone in this group').argParser(once(parseName)),
      new Option('--certificate <file>', 'the user of this client certificate').argParser(once()),
      new Option('--token-file <file>', 'this one token, which must have an id').argParser(once()),
    ];
    const command = lock.command(name).description(description);
    const keys = subjects.map((option) => option.attributeName());
    for (const option of subjects)
      command.addOption(option.conflicts(keys.filter((key) => key !== option.attributeName())));
    return command
      .option('--kubeconfig <file>', "the cluster's (default: as kubectl finds it); repeatable", repeatable())
      .option('--context <name>', 'in place of the current one; repeatable', repeatable())
      .addOption(outputOption());
  };

  subcommand('add', 'make a lock; exits 1 unless a bridge binds it within 10 s')
    .option('--message <text>', 'shown to whoever is refused', parseMessage)
    .option('--for <duration>', 'how long it lasts (default: until it is removed)', parseTtl)
    .option('--force', 'make it even if it locks you out')
    .action(async (flags: Flags & { message?: string; for?: number; force?: true }, command: Command) => {
      const subject = (await subjectOf(flags)) ?? command.error(`error: give one of ${SUBJECT_FLAGS}`);
      const { addLock: add } = await import('../access/locks.js');
      const work = async (session: Session): Promise<AddedLock> => {
        const added = await add(session, subject, { ...flags, forMs: flags.for });
        if (added.failure) process.exitCode = 1;
        return added;
      };
      await runOnEach(flags, command, work, (added) => formatAdded(added, subject));
    });

  subcommand('list', 'show the locks, or those on one subject').action(async (flags: Flags, command: Command) => {
    const [subject, { listLocks }] = await Promise.all([subjectOf(flags), import('../access/locks.js')]);
    await runOnEach(flags, command, async (session) => ({ locks: await listLocks(session, subject) }), formatLocks);
  });

  subcommand('remove', 'remove locks by their names, or all on one subject')
    .argument('[names...]', 'as "lock list" shows them')
    .action(async (names: string[], flags: Flags, command: Command) => {
      const [subject, { removeLocks }] = await Promise.all([subjectOf(flags), import('../access/locks.js')]);
      if (!subject === (names.length === 0)) command.error(`error: give either names, or one of ${SUBJECT_FLAGS}`);
      const work = async (session: Session): Promise<{ removed: readonly string[] }> => ({
        removed: await removeLocks(session, names.map(withoutType), subject),
      });
      await runOnEach(flags, command, work, ({ removed }) => `Removed ${removed.join(', ')}.`);
    });
}
