import { bulkhead } from 'cockatiel';
import { revisionOf } from '../../files/revision.js';
import { parseCertificates, watchTls } from '../../net/tls-files.js';
import type { BuiltinHost } from '../builtin.js';
import { LOOKUP_TIMEOUT_MS } from '../login-support/backend-gate.js';
import { CredentialsRefused, OwnCredentials } from '../login-support/own-credentials.js';
import { Connection, type Search, type Server } from './connection.js';
import type { DirectoryEntry } from './entry.js';
import type { LdapSettings } from './settings.js';

/** Firewalls drop idle connections without a word, and the next login would wait for one in vain. */
const MAX_IDLE_MS = 30_000;

/** Keeps connections between look-ups. The gate in front of the plugin bounds how many are in use. */
class Pool {
  private idle = new Map<Connection, NodeJS.Timeout>();

  constructor(private readonly open: (signal: AbortSignal) => Promise<Connection>) {}

  async use<T>(signal: AbortSignal, work: (connection: Connection) => Promise<T>): Promise<T> {
    const { idle } = this;
    const connection = this.take() ?? (await this.open(signal));
    try {
      return await work(connection);
    } finally {
      if (idle === this.idle && connection.isOpen) {
        idle.set(connection, setTimeout(() => idle.delete(connection) && connection.close(), MAX_IDLE_MS).unref());
      } else connection.close();
    }
  }

  /** Closes the idle connections now, and the others when their work ends. */
  clear(): void {
    for (let connection = this.take(); connection; connection = this.take()) connection.close();
    this.idle = new Map();
  }

  private take(): Connection | undefined {
    for (const [connection, timer] of this.idle) {
      clearTimeout(timer);
      this.idle.delete(connection);
      if (connection.isOpen) return connection;
      connection.close();
    }
    return undefined;
  }
}

/** Long, because each try counts towards locking the service account. A changed file is tried at once. */
const BACKOFF_MS = 60_000;

export type Find = (search: Search) => Promise<DirectoryEntry[]>;

/** The connections to one directory: some bound as the service account for searches, others for users' binds. */
export class Directory {
  private server: Server;
  private readonly credentials: OwnCredentials;
  private readonly searchers = new Pool((signal) => this.openAsService(signal));
  private readonly binders = new Pool((signal) => Connection.open(this.server, signal));
  /** One at a time, so that a wrong password is sent once and not by every waiting login. */
  private readonly serviceBinds = bulkhead(1, Infinity);

  private constructor(
    private readonly settings: LdapSettings,
    host: BuiltinHost,
  ) {
    this.server = { address: settings.address, security: settings.security, tls: {} };
    this.credentials = new OwnCredentials(host, { backoffMs: BACKOFF_MS, probe: () => this.probe() });
    host.signal.addEventListener('abort', () => this.disconnect());
  }

  static async start(settings: LdapSettings, host: BuiltinHost): Promise<Directory> {
    const { ca, rootCA, rootCAData, clientCert, clientKey, bindPW, bindPWFile } = settings;
    const directory = new Directory(settings, host);
    if (rootCAData) parseCertificates(rootCAData, 'rootCAData');
    await watchTls(host, { ca: ca ?? rootCA, cert: clientCert, key: clientKey }, ({ pem }) => {
      directory.server = { ...directory.server, tls: { ca: rootCAData, ...pem } };
      directory.disconnect();
      // Cached logins may have come from a server that is no longer trusted.
      host.state.announce(revisionOf(pem.ca ?? ''));
    });
    if (bindPW)
      host.board
        .createNotice('bindPW')
        .setWarnings(['bindPW keeps a password in the configuration; move it to bindPWFile']);
    if (bindPWFile) await directory.credentials.watch(bindPWFile);
    else directory.credentials.set(bindPW ?? '');
    return directory;
  }

  /** Searches as the service account. */
  finder(signal: AbortSignal): Find {
    return async (search) => {
      this.credentials.assertNotRefused();
      return this.searchers.use(signal, (connection) => connection.search(search, signal));
    };
  }

  /** Why the directory refused the password, or undefined if it took it. */
  bind(dn: string, password: string, signal: AbortSignal): Promise<string | undefined> {
    return this.binders.use(signal, (connection) => connection.bind(dn, password, signal));
  }

  private disconnect(): void {
    this.searchers.clear();
    this.binders.clear();
  }

  /** On a new connection, since one that is already bound outlives a change of the password. */
  private async probe(): Promise<void> {
    const signal = AbortSignal.timeout(LOOKUP_TIMEOUT_MS);
    const connection = await this.openAsService(signal);
    const { userSearch, groupSearch = userSearch } = this.settings;
    for (const { baseDN } of [userSearch, groupSearch]) {
      await connection.search({ baseDN, scope: 'base', attributes: ['objectClass'] }, signal);
    }
    connection.close();
  }

  private openAsService(signal: AbortSignal): Promise<Connection> {
    const { bindDN = '', bindPWFile = 'bindPW', host } = this.settings;
    return this.serviceBinds.execute(() =>
      this.credentials.use(async (password) => {
        const connection = await Connection.open(this.server, signal);
        const refusal = await connection.bind(bindDN, password, signal);
        if (refusal === undefined) return connection;
        connection.close();
        throw new CredentialsRefused(
          `${host} refused the service account ${bindDN} (${refusal}); correct bindDN or ${bindPWFile}`,
        );
      }),
    );
  }
}
