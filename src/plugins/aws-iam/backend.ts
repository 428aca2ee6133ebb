import type { Pace } from '../../support/pacer.js';
import type { BuiltinHost } from '../builtin.js';
import type { Advice } from './advice.js';
import type { AwsDocument } from './documents.js';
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

export async function buildTable(
  documents: readonly AwsDocument[],
  options: MatchOptions,
  advice: Advice,
  pace: Pace,
): Promise<MappingTable> {
  const table = new MappingTable(options);
  for (const { listed } of documents) {
    for (const item of listed) {
      if ('mapping' in item) advice.place(table, item);
      else if ('account' in item) table.accounts.add(item.account);
      else if ('warning' in item) advice.warn(item.warning);
      else advice.leftOut += item.leftOut;
      await pace();
    }
  }
  return table;
}
