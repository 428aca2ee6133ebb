/** Adding, listing and removing the locks of one cluster. */
import { timestamp } from '../kubernetes/client/objects.js';
import { type BridgeItem, type Lock, LOCKS, lockSchema, readBridgeItems } from '../kubernetes/model/access-objects.js';
import { LockTable } from '../plugins/locks/lock-table.js';
import { UserError } from '../support/errors.js';
import type { LockSubject } from './lock-subject.js';
import { ClusterError, pollFor, type Session } from './session.js';

const BIND_WAIT_MS = 10_000;
/** Once one bridge has answered, the others usually do within this. */
const OTHERS_WAIT_MS = 1000;

export interface LockOptions {
  message?: string | undefined;
  forMs?: number | undefined;
  force?: boolean | undefined;
}

export type ListedLock = LockSubject['spec'] & {
  name: string;
  message: string;
  expires?: string;
  hasExpired: boolean;
  bridges: BridgeItem[];
};

export interface AddedLock extends ListedLock {
  /** Why the lock is not known to stop its subject. */
  failure?: string | undefined;
}

function toListed(object: unknown): ListedLock {
  const { metadata, spec } = lockSchema.parse(object);
  const { expires, ...rest } = spec;
  return {
    name: metadata.name,
    ...rest,
    ...(expires !== Infinity && { expires: timestamp(expires) }),
    hasExpired: expires <= Date.now(),
    bridges: readBridgeItems(object).filter(({ observedGeneration }) => observedGeneration === metadata.generation),
  };
}

async function locksCaller(session: Session, spec: LockSubject['spec']): Promise<boolean> {
  const lock: Lock = lockSchema.parse({ metadata: { name: '' }, spec });
  const table = new LockTable();
  table.set('', lock);
  return table.find(await session.whoAmI(), Date.now) !== undefined;
}

export async function addLock(session: Session, subject: LockSubject, options: LockOptions): Promise<AddedLock> {
  const { message, forMs, force } = options;
  if (!force && (await locksCaller(session, subject.spec)))
    throw new UserError(
      `${session.title}: that would lock you out, so that you could not remove it; add --force if you mean it`,
    );
  const { user, group, holder } = subject.spec;
  const nameParts = user ? ['user', user] : group ? ['group', group] : ['token', holder?.split(':').at(-1) ?? ''];
  const expires = forMs === undefined ? undefined : timestamp(Date.now() + forMs);
  let lock = toListed(await session.create(LOCKS, nameParts, { ...subject.spec, message, expires }));

  const stops = ({ binds, front }: BridgeItem): boolean => binds && !(subject.needsWebhook && front === 'proxy');
  const refresh = async (): Promise<ListedLock> => (lock = toListed(await session.get(LOCKS, lock.name)));
  try {
    const isBound = await pollFor(BIND_WAIT_MS, async () => (await refresh()).bridges.some(stops) || undefined);
    if (isBound) await pollFor(OTHERS_WAIT_MS, () => refresh().then(() => undefined));
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    // Whoever has just locked themselves out has seen it work.
    if (!error.message.includes(`AccessLock "${lock.name}"`))
      return { ...lock, failure: `the lock was made, and whether it binds could not be read: ${error.message}` };
    return { ...lock, failure: subject.obstacle };
  }
  return { ...lock, failure: subject.obstacle ?? (lock.bridges.some(stops) ? undefined : explainUnbound(lock)) };
}

function explainUnbound({ bridges }: ListedLock): string {
  if (bridges.length === 0)
    return `the lock was made, but no bridge took it up within ${BIND_WAIT_MS / 1000} s; check that one runs the plugin locks`;
  return bridges.some(({ binds }) => binds)
    ? 'the lock was made, but a certificate works at the apiserver, and only the proxy binds it; that takes the webhook'
    : 'the lock was made, but no bridge binds it';
}

export async function listLocks(session: Session, subject: LockSubject | undefined): Promise<ListedLock[]> {
  const isOnSubject = (lock: ListedLock): boolean =>
    !subject || (['user', 'group', 'credentialId'] as const).every((key) => lock[key] === subject.spec[key]);
  return (await session.list(LOCKS)).map(toListed).filter(isOnSubject);
}

/** Removes the named locks, or else all on the subject, and returns their names. */
export async function removeLocks(
  session: Session,
  given: readonly string[],
  subject: LockSubject | undefined,
): Promise<readonly string[]> {
  const names = subject ? (await listLocks(session, subject)).map(({ name }) => name) : given;
  if (names.length === 0)
    throw new UserError(`${session.title}: no lock names that subject; "lock list" shows them all`);
  for (const name of names) await session.remove(LOCKS, name);
  return names;
}
