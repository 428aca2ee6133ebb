import { parsePrincipal, withoutRolePath, type Principal } from './arn.js';
import type { Mapping } from './mapping.js';
import type { Caller } from './sts.js';

export interface MatchOptions {
  matchRolePaths: boolean;
  rolePatterns: boolean;
  /** False for aws-auth, where the original takes ARNs as they are written. */
  canonicalize: boolean;
}

type IndexName = 'role' | 'user' | 'roleId' | 'userId' | 'sso' | 'path' | 'pattern';

interface Slot {
  index: IndexName;
  key: string;
}

/** What became of an added mapping. */
export interface Placement {
  /** Why it can never match. */
  problem?: string;
  /** Another entry for the same principal. */
  rival?: Mapping | undefined;
}

const MAX_PATTERNS_PER_ACCOUNT = 1000;
const SSO_ROLE = /^awsreservedsso_(.+)_[0-9a-f]{16}$/;

/** `*` stands for any run of characters. Taking each part at its first place needs no backtracking. */
export function matchesGlob(pattern: string, name: string): boolean {
  const [first = '', ...parts] = pattern.split('*');
  const last = parts.pop();
  if (last === undefined) return name === first;
  let position = first.length;
  for (const part of parts) {
    position = name.indexOf(part, position);
    if (position < 0) return false;
    position += part.length;
  }
  return name.startsWith(first) && name.endsWith(last) && position <= name.length - last.length;
}

const accountKey = ({ partition, account }: Pick<Principal, 'partition' | 'account'>): string =>
  `${partition}:${account}`;

/** Where a mapping belongs, or why it can never match. */
function slotOf({ list, arn, sso, userId }: Mapping, options: MatchOptions): Slot | string {
  if (sso) return { index: 'sso', key: `${accountKey(sso)}:${sso.name.toLowerCase()}` };
  if (userId && !arn) return { index: `${list}Id`, key: userId };
  if (arn.includes(':group/')) return 'STS does not tell the groups of a user; map a role that the group may assume';
  const principal = parsePrincipal(arn);
  if (!principal) return 'it is not the ARN of a role, a user or an account root; correct it';
  if (userId) return { index: `${list}Id`, key: userId };
  if (!/^\d{12}$/.test(principal.account)) return 'its account is not 12 digits; correct it';
  if (!options.canonicalize && principal.arn !== arn) return `it names a session; write ${principal.arn}`;
  const pathless = withoutRolePath(principal);
  if (pathless !== principal.arn && !options.matchRolePaths) {
    return `STS leaves out the path of a role; write ${pathless}, or set matchRolePaths: true`;
  }
  if (!principal.arn.includes('*')) {
    return pathless === principal.arn ? { index: list, key: pathless } : { index: 'path', key: pathless };
  }
  if (!principal.roleName?.includes('*')) return '"*" can stand only in the name of a role; write each ARN in full';
  if (!options.rolePatterns) return '"*" is a plain character; list each role, or set rolePatterns: true';
  return { index: 'pattern', key: accountKey(principal) };
}

/** The mappings of one back end, indexed so that a look-up does not slow down as they grow. */
export class MappingTable {
  readonly accounts = new Set<string>();
  /** Each list is in rising order of rank. */
  private readonly indexes: Record<IndexName, Map<string, Mapping[]>> = {
    role: new Map(),
    user: new Map(),
    roleId: new Map(),
    userId: new Map(),
    sso: new Map(),
    path: new Map(),
    pattern: new Map(),
  };

  constructor(private readonly options: MatchOptions) {}

  add(mapping: Mapping): Placement {
    const slot = slotOf(mapping, this.options);
    if (typeof slot === 'string') return { problem: slot };
    const index = this.indexes[slot.index];
    const peers = index.get(slot.key);
    if (!peers) {
      index.set(slot.key, [mapping]);
      return {};
    }
    if (slot.index === 'pattern' && peers.length >= MAX_PATTERNS_PER_ACCOUNT) {
      return { problem: `its account has ${MAX_PATTERNS_PER_ACCOUNT} patterns already; use fewer` };
    }
    const rival = slot.index === 'pattern' ? peers.findLast(({ arn }) => arn === mapping.arn) : peers.at(-1);
    peers.splice(peers.findLastIndex(({ rank }) => rank <= mapping.rank) + 1, 0, mapping);
    return { rival };
  }

  remove(mapping: Mapping): void {
    const slot = slotOf(mapping, this.options);
    if (typeof slot === 'string') return;
    const index = this.indexes[slot.index];
    const rest = index.get(slot.key)?.filter((peer) => peer !== mapping) ?? [];
    if (rest.length > 0) index.set(slot.key, rest);
    else index.delete(slot.key);
  }

  /** What the original would find comes first, so that the two opt-in kinds of match displace no entry. */
  find({ principal, userId }: Pick<Caller, 'principal' | 'userId'>): Mapping | undefined {
    const arn = principal.arn.toLowerCase();
    const byId = this.winner('roleId', userId) ?? this.winner('userId', userId);
    if (byId) return byId.arn === '' || pathlessArn(byId) === arn ? byId : undefined;
    return (
      this.winner('role', arn) ??
      this.findPermissionSet(principal) ??
      this.winner('user', arn) ??
      this.winner('path', arn) ??
      this.indexes.pattern.get(accountKey(principal))?.findLast((mapping) => matchesGlob(pathlessArn(mapping), arn))
    );
  }

  private findPermissionSet(principal: Principal): Mapping | undefined {
    const name = SSO_ROLE.exec(principal.roleName?.toLowerCase() ?? '')?.[1];
    return name === undefined ? undefined : this.winner('sso', `${accountKey(principal)}:${name}`);
  }

  private winner(index: IndexName, key: string): Mapping | undefined {
    return this.indexes[index].get(key)?.at(-1);
  }
}

function pathlessArn({ arn }: Mapping): string {
  const principal = parsePrincipal(arn);
  return principal ? withoutRolePath(principal) : arn;
}
