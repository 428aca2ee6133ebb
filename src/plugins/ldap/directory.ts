import { bulkhead } from 'cockatiel';
import { revisionOf } from '../../files/revision.js';
import { parseCertificates, watchTls } from '../../net/tls-files.js';
import type { BuiltinHost } from '../builtin.js';
import { LOOKUP_TIMEOUT_MS } from '../login-support/backend-gate.js';
import { CredentialsRefused, OwnCredentials } from '../login-support/own-credentials.js';
import { Connection, type Search, type Server } from './connection.js';
import type { DirectoryEntry } from './entry.js';
import { Pool } from './pool.js';
import type { LdapSettings } from './settings.js';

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
