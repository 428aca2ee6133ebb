import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { SetRevision } from '../../files/revision.js';
import { CREDENTIAL_ID, type Lock } from '../../kubernetes/model/access-objects.js';
import { AUTHENTICATED } from '../../kubernetes/model/impersonation.js';
import { remember } from '../../support/remember.js';

const SUBJECT_KEYS = ['user', 'group', 'credentialId'] as const;
type SubjectKey = (typeof SUBJECT_KEYS)[number];

/** Whom the lock names. Its definition allows only one, and never everyone, but someone could have changed that. */
export function subjectsOf({ spec }: Lock): [SubjectKey, string][] {
  return SUBJECT_KEYS.flatMap((key): [SubjectKey, string][] => {
    const value = spec[key];
    return !value || (key === 'group' && value === AUTHENTICATED) ? [] : [[key, value]];
  });
}

/** The locks, by whom they name. */
export class LockTable {
  readonly byName = new Map<string, Lock>();
  readonly revision = new SetRevision();
  private readonly bySubject: Record<SubjectKey, Map<string, Set<Lock>>> = {
    user: new Map(),
    group: new Map(),
    credentialId: new Map(),
  };

  /** With no lock, it removes the one of that name. */
  set(name: string, lock: Lock | undefined): void {
    const earlier = this.byName.get(name);
    if (earlier) this.remove(earlier);
    if (!lock) return;
    this.byName.set(name, lock);
    this.revision.toggle(JSON.stringify([name, lock.spec]));
    for (const [key, value] of subjectsOf(lock)) remember(this.bySubject[key], value, () => new Set<Lock>()).add(lock);
  }

  /** A lock that binds the user now. The clock is read only for one that ends. */
  find({ username, groups, extra }: UserInfo, clock: () => number): Lock | undefined {
    return (
      this.findAmong('user', [username], clock) ??
      this.findAmong('group', groups, clock) ??
      this.findAmong('credentialId', extra.get(CREDENTIAL_ID)?.values ?? [], clock)
    );
  }

  private findAmong(key: SubjectKey, values: readonly string[], clock: () => number): Lock | undefined {
    for (const value of values) {
      for (const lock of this.bySubject[key].get(value) ?? []) {
        if (lock.spec.expires === Infinity || clock() < lock.spec.expires) return lock;
      }
    }
    return undefined;
  }

  private remove(lock: Lock): void {
    const { name } = lock.metadata;
    this.byName.delete(name);
    this.revision.toggle(JSON.stringify([name, lock.spec]));
    for (const [key, value] of subjectsOf(lock)) {
      const locks = this.bySubject[key].get(value);
      locks?.delete(lock);
      if (locks?.size === 0) this.bySubject[key].delete(value);
    }
  }
}
