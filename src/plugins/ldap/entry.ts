import type { Entry as RawEntry } from 'ldapts';

export type AttributeValue = string | Buffer;

/** ldapts returns these as text when their bytes happen to be UTF-8, unless they are named in the server's spelling. */
export const BINARY_ATTRIBUTES = ['objectGUID', 'objectSid'];

/** An entry of the directory. Attribute names ignore letter case, and "DN" gives the entry's own name, as in Dex. */
export class DirectoryEntry {
  readonly dn: string;
  private readonly attributes = new Map<string, AttributeValue[]>();
  /** Where the next range starts, for each attribute of which Active Directory has sent only a part. */
  readonly unread = new Map<string, number>();

  constructor(raw: RawEntry) {
    this.dn = raw.dn;
    this.add(raw);
  }

  add(raw: RawEntry): void {
    for (const [key, value] of Object.entries(raw)) {
      const values: AttributeValue[] = [value].flat();
      // ldapts adds an empty list for whatever was asked for and did not come.
      if (values.length === 0) continue;
      const [name = '', range] = key.toLowerCase().split(';range=');
      this.attributes.set(name, this.values(name).concat(values));
      if (range?.endsWith('*')) this.unread.delete(name);
      else if (range) this.unread.set(name, Number(range.split('-')[1]) + 1);
    }
  }

  values(name: string): AttributeValue[] {
    return this.attributes.get(name.toLowerCase()) ?? [];
  }

  text(name: string): string | undefined {
    const [value] = this.values(name);
    return value === undefined ? undefined : value.toString();
  }

  get isActiveDirectory(): boolean {
    return this.values('objectGUID').length > 0;
  }
}
