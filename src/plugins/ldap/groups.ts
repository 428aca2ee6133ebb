import type { Find } from './directory.js';
import type { DirectoryEntry, AttributeValue } from './entry.js';
import { anyOf, equals } from './filters.js';
import type { GroupSearch } from './settings.js';

const MAX_GROUPS = 10_000;
const VALUES_PER_SEARCH = 100;
const IN_CHAIN_RULE = ':1.2.840.113556.1.4.1941:';

/** Active Directory keeps a user's primary group out of `member` and `memberOf`. Its SID differs from the user's in the last part. */
function primaryGroupSid(user: DirectoryEntry): Buffer | undefined {
  const [sid] = user.values('objectSid');
  const relativeId = user.text('primaryGroupID');
  if (!sid || !relativeId) return undefined;
  const groupSid = Buffer.from(sid);
  groupSid.writeUInt32LE(Number(relativeId), groupSid.length - 4);
  return groupSid;
}

/** The names of all of a user's groups, or a failure. */
export async function findGroups(find: Find, search: GroupSearch | undefined, user: DirectoryEntry): Promise<string[]> {
  if (!search) return [];
  const { nameAttr, userMatchers } = search;
  const groupsWith = async (attribute: string, values: readonly AttributeValue[]): Promise<DirectoryEntry[]> => {
    // OpenLDAP answers this rule with success and no entries.
    if (attribute.endsWith(IN_CHAIN_RULE) && !user.isActiveDirectory) {
      throw new Error(`only Active Directory knows ${attribute}; use recursionGroupAttr for nested groups`);
    }
    const ownName = user.isActiveDirectory ? 'distinguishedName' : 'entryDN';
    const matched = attribute.toLowerCase() === 'dn' ? ownName : attribute;
    const batches: DirectoryEntry[][] = [];
    for (let start = 0; start < values.length; start += VALUES_PER_SEARCH) {
      const alternatives = values.slice(start, start + VALUES_PER_SEARCH).map((value) => equals(matched, value));
      batches.push(
        await find({ ...search, filter: anyOf(search.filter, alternatives), attributes: [nameAttr, 'objectClass'] }),
      );
    }
    return batches.flat();
  };

  const sid = primaryGroupSid(user);
  const primary = sid ? await groupsWith('objectSid', [sid]) : [];
  const names = new Set<string>();
  for (const { userAttr, groupAttr, recursionGroupAttr } of userMatchers) {
    const visited = new Set<string>();
    let level = [...primary, ...(await groupsWith(groupAttr, user.values(userAttr)))];
    if (groupAttr.endsWith(IN_CHAIN_RULE))
      level = level.concat(
        await groupsWith(
          groupAttr,
          primary.map(({ dn }) => dn),
        ),
      );
    while (level.length > 0) {
      const fresh = level.filter(({ dn }) => !visited.has(dn) && visited.add(dn));
      if (visited.size > MAX_GROUPS) throw new Error(`${user.dn} is in over ${MAX_GROUPS} groups; narrow groupSearch`);
      for (const group of fresh) {
        const name = group.text(nameAttr);
        if (!name) throw new Error(`the group ${group.dn} has no ${nameAttr} that the service account may read`);
        names.add(name);
      }
      level = recursionGroupAttr
        ? await groupsWith(
            recursionGroupAttr,
            fresh.map(({ dn }) => dn),
          )
        : [];
    }
  }
  return [...names];
}
