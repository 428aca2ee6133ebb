import { connect, type Socket } from 'node:net';
import {
  Client,
  MessageParser,
  PagedResultsControl,
  ResultCodeError,
  SearchReference,
  SearchResponse,
  type Filter,
} from 'ldapts';
import { formatAddress, type TcpAddress } from '../../net/address.js';
import { tlsConnectOptions, type ClientTls } from '../../net/tls-options.js';
import { messageOf } from '../../support/errors.js';
import { BINARY_ATTRIBUTES, DirectoryEntry } from './entry.js';
import type { Security } from './settings.js';

const PAGE_SIZE = 500;
const MAX_ENTRIES = 20_000;
/** constraintViolation, which some servers give for a locked account, and invalidCredentials. */
const BIND_REFUSALS = [19, 49];
const ADVICE = new Map<number, string>([
  [4, "raise the server's size limit for the service account"],
  [10, 'referrals are not followed, so name a server that holds the baseDN'],
  [32, 'check the baseDN, and that the service account may read it'],
]);

export interface Server {
  address: TcpAddress;
  security: Security;
  tls: ClientTls;
}

export interface Search {
  baseDN: string;
  scope?: 'base' | 'one' | 'sub' | undefined;
  filter?: Filter | undefined;
  attributes: string[];
}

/** ldapts ends a paged search at an empty page, though the server says that more follows. A reference keeps it going. */
function continuePastEmptyPages(client: Client): void {
  const parser: unknown = client['messageParser'];
  if (!(parser instanceof MessageParser)) throw new Error('this version of ldapts is not supported');
  parser.prependListener('message', (message: unknown) => {
    if (
      message instanceof SearchResponse &&
      message.controls?.some((control) => control instanceof PagedResultsControl)
    ) {
      message.searchReferences.push(new SearchReference({ messageId: message.messageId }));
    }
  });
}

/** One socket to the directory, for one caller at a time. It never reconnects: ldapts would, without TLS or a bind. */
export class Connection {
  private readonly client: Client;
  private readonly url: string;
  private socket: Socket | undefined;
  private hasConnected = false;
  private isClosed = false;

  private constructor({ address, security, tls }: Server) {
    this.url = `${security === 'ldaps' ? 'ldaps' : 'ldap'}://${formatAddress(address)}`;
    this.client = new Client({
      url: this.url,
      tlsOptions: security === 'ldaps' ? tlsConnectOptions(address.host, tls) : undefined,
      // After StartTLS, ldapts does not notice that this socket has closed.
      createConnection: () => (this.socket = connect({ ...address, noDelay: true })),
    });
    continuePastEmptyPages(this.client);
  }

  /** The caller binds next, which for LDAPS and plain text is what connects. */
  static async open(server: Server, signal: AbortSignal): Promise<Connection> {
    const connection = new Connection(server);
    if (server.security === 'starttls') {
      const options = tlsConnectOptions(server.address.host, server.tls);
      await connection.run('StartTLS', signal, () => connection.client.startTLS(options));
    }
    return connection;
  }

  get isOpen(): boolean {
    return !this.isClosed && this.client.isConnected && !this.socket?.destroyed;
  }

  /** Why the directory refused the password, or undefined if it took it. */
  bind(dn: string, password: string, signal: AbortSignal): Promise<string | undefined> {
    return this.run('a bind', signal, () =>
      this.client.bind(dn, password).then(
        () => undefined,
        (error: unknown) => {
          if (!(error instanceof ResultCodeError && BIND_REFUSALS.includes(error.code))) throw error;
          return [`code ${error.code}`, ...(/\bdata [\da-f]+/.exec(error.message) ?? [])].join(', ');
        },
      ),
    );
  }

  /** Every entry, with every value. References to other servers are never followed. */
  search({ baseDN, scope = 'sub', filter, attributes }: Search, signal: AbortSignal): Promise<DirectoryEntry[]> {
    return this.run(`the search of ${baseDN}`, signal, async () => {
      const entries: DirectoryEntry[] = [];
      const pages = this.client.searchPaginated(baseDN, {
        scope,
        filter,
        attributes: attributes.filter((name) => name.toLowerCase() !== 'dn'),
        explicitBufferAttributes: BINARY_ATTRIBUTES,
        paged: { pageSize: PAGE_SIZE },
      });
      for await (const { searchEntries } of pages) {
        for (const raw of searchEntries) entries.push(new DirectoryEntry(raw));
        if (entries.length > MAX_ENTRIES) throw new Error(`it finds over ${MAX_ENTRIES} entries`);
      }
      for (const entry of entries) await this.readRanges(entry);
      return entries;
    });
  }

  close(): void {
    this.isClosed = true;
    this.client.unbind().catch(() => undefined);
    this.socket?.destroy();
  }

  private async readRanges(entry: DirectoryEntry): Promise<void> {
    for (const name of [...entry.unread.keys()]) {
      for (let start = entry.unread.get(name); start !== undefined; start = entry.unread.get(name)) {
        if (!this.isOpen) throw new Error('the connection has closed');
        const attributes = [`${name};range=${start}-*`];
        const [raw] = (await this.client.search(entry.dn, { scope: 'base', attributes })).searchEntries;
        if (raw) entry.add(raw);
        if (!((entry.unread.get(name) ?? Infinity) > start))
          throw new Error(`the values of ${name} break off at ${start}`);
      }
    }
  }

  /** Any failure closes the connection, since its state is then unknown. */
  private async run<T>(what: string, signal: AbortSignal, operation: () => Promise<T>): Promise<T> {
    let onAbort = (): void => undefined;
    try {
      signal.throwIfAborted();
      if (this.hasConnected && !this.isOpen) throw new Error('the connection has closed');
      this.hasConnected = true;
      return await new Promise((resolve, reject) => {
        signal.addEventListener('abort', (onAbort = () => reject(new Error('no answer in time'))));
        operation().then(resolve, reject);
      });
    } catch (error) {
      this.close();
      const advice = error instanceof ResultCodeError ? ADVICE.get(error.code) : undefined;
      const cause =
        error instanceof ResultCodeError
          ? `${error.name}: ${error.message.trim()}`
          : messageOf(error) || 'cannot connect';
      throw new Error(`${this.url}: ${what} failed: ${cause}${advice ? `; ${advice}` : ''}`, { cause: error });
    } finally {
      signal.removeEventListener('abort', onAbort);
    }
  }
}
