import type { BuiltinHost } from '../builtin.js';
import type { Advice } from './advice.js';
import type { Field } from './field.js';
import { readAccounts, readMappings, type Dialect } from './mapping.js';
import { MappingTable, type MatchOptions } from './table.js';

/** One source of mappings. Its owner changes it in place, and then calls `onChange`. */
export interface Backend {
  /** Undefined until the first load. */
  table: MappingTable | undefined;
  /** Names the content, the same on every replica. */
  revision: string;
}

export interface BackendHost extends BuiltinHost {
  matching: Omit<MatchOptions, 'canonicalize'>;
  /** Makes the advice of a load known, and its mappings count. */
  onChange(advice: Advice): void;
}

export interface Lists {
  mapRoles: Field;
  mapUsers: Field;
  mapAccounts: Field;
}

export function listsOf(parent: Field): Lists {
  return { mapRoles: parent.get('mapRoles'), mapUsers: parent.get('mapUsers'), mapAccounts: parent.get('mapAccounts') };
}

export function buildTable(lists: Lists, dialect: Dialect, options: MatchOptions, advice: Advice): MappingTable {
  const table = new MappingTable(options);
  for (const mapping of readMappings(lists.mapRoles, 'role', dialect, advice.warn)) advice.place(table, mapping);
  for (const mapping of readMappings(lists.mapUsers, 'user', dialect, advice.warn)) advice.place(table, mapping);
  for (const account of readAccounts(lists.mapAccounts, dialect, advice.warn)) table.accounts.add(account);
  return table;
}
