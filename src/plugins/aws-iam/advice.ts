import type { Notice } from '../../support/status-board.js';
import { cleanText } from '../../support/text.js';
import type { BuiltinHost } from '../builtin.js';
import { findUnknownPlaceholder } from './identity.js';
import type { LocatedMapping } from './mapping.js';
import type { MappingTable } from './table.js';

/** With the two closing lines, this stays within what a notice keeps. */
const MAX_WARNINGS = 98;
const MAX_RESERVED_NAMES = 20;

export type AdviceHost = Pick<BuiltinHost, 'refusedNames'>;

function reservedNames(username: string, groups: readonly string[]): string[] {
  return [username, ...groups].filter((name) => /^(system|kubeadm):/.test(name) && name !== 'system:authenticated');
}

/** The warnings about one load of one source. They are held back until that load is in force. */
export class Advice {
  private readonly warnings: string[] = [];
  private readonly reserved = new Set<string>();
  /** How many warnings were too many to keep. */
  leftOut = 0;

  constructor(
    private readonly host: AdviceHost,
    private readonly source: string,
  ) {}

  readonly warn = (message: string): void => {
    if (this.warnings.length < MAX_WARNINGS) this.warnings.push(message);
    else this.leftOut++;
  };

  /** Adds a mapping to a table, and notes what is odd about it. Returns why it logs nobody in, if so. */
  place(table: MappingTable, { mapping, place }: LocatedMapping): string | undefined {
    const describe = (message: string): string => place + message;
    const { arn, sso, userId, username, groups } = mapping;
    const label = arn || sso?.name || userId;
    const { problem, rival } = table.add(mapping);
    const fault = problem
      ? `${label} never matches: ${problem}`
      : username
        ? undefined
        : `${label} has no username; add one`;
    if (fault) {
      this.warn(describe(fault));
      return fault;
    }
    if (rival) {
      const winner = rival.rank > mapping.rank ? rival : mapping;
      const outcome = `only the latest entry counts, with username ${JSON.stringify(winner.username)}`;
      this.warn(describe(`${label} is mapped more than once, and ${outcome}; remove the others`));
    }
    for (const name of [username, ...groups]) {
      const unknown = findUnknownPlaceholder(name);
      if (unknown) this.warn(describe(`${unknown} is no placeholder and stays as it is; check its case and spaces`));
      if (name.includes(' - ')) this.warn(describe(`${JSON.stringify(name)} is one name; indent list items equally`));
    }
    for (const name of (this.host.refusedNames ?? reservedNames)(username, groups)) {
      if (this.reserved.size < MAX_RESERVED_NAMES) this.reserved.add(name.replace(/\{\{.*/s, '*'));
    }
    return undefined;
  }

  get isEmpty(): boolean {
    return this.warnings.length === 0 && this.reserved.size === 0;
  }

  /** Takes in the advice about one part of the source. */
  add({ warnings, reserved }: Advice): void {
    warnings.forEach(this.warn);
    for (const name of reserved) if (this.reserved.size < MAX_RESERVED_NAMES) this.reserved.add(name);
  }

  /** Replaces the source's earlier warnings. */
  publish(notice: Notice, scrubbedAccounts: ReadonlySet<string>): void {
    const { source, leftOut, reserved } = this;
    const lines = [...this.warnings];
    if (leftOut > 0) lines.push(`${source}: ${leftOut} more warnings are left out`);
    if (reserved.size > 0) {
      const line = `allowReserved: [${[...reserved].map((name) => JSON.stringify(name)).join(', ')}]`;
      lines.push(
        `${source}: logins with reserved names are refused unless the plugin's authentication entry has ${line}`,
      );
    }
    const scrub = (arn: string): string => (scrubbedAccounts.has(arn.split(':')[4] ?? '') ? '[scrubbed]' : arn);
    notice.setWarnings(lines.map((line) => cleanText(line, 4096).replace(/\barn:\S+/g, scrub)));
  }
}
