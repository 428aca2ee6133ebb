import { dirname, resolve } from 'node:path';
import { createSecureContext } from 'node:tls';
import { readText, type DeclaredFile } from '../files/read.js';
import { messageOf, UserError } from '../support/errors.js';
import { formatAddress, isSafeUrl } from './address.js';
import { authorizationIn, basicAuthorization } from './basic-auth.js';
import { describeExec, type ExecCommand } from './exec-credential.js';
import { type ClusterEntry, type ContextChoice, readContext, type UserEntry } from './kubeconfig-file.js';
import { parseCertificates, parsePrivateKey } from './tls-files.js';
import type { ClientTls } from './tls-options.js';

const POD_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** The current context of a kubeconfig, with the content of the files that it names. */
export interface Kubeconfig {
  server: URL;
  proxy?: URL | undefined;
  tls: ClientTls;
  authorization?: string | undefined;
  /** Set only when the user has no other credentials. */
  exec?: ExecCommand | undefined;
  /** The Impersonate-* headers that `as` and its like ask for. */
  impersonation: Record<string, string[]>;
  /** The files that it names. */
  files: string[];
}

/** Turns one cluster and user into a Kubeconfig, by client-go's rules. */
class Resolver {
  private readonly files: string[] = [];

  constructor(
    private readonly file: string,
    private readonly cluster: ClusterEntry,
    private readonly user: UserEntry,
    private readonly onWarning: (warning: string) => void,
  ) {}

  async resolve(): Promise<Kubeconfig> {
    const { file, cluster, user, files } = this;
    const server = this.server();
    const proxy = this.proxy(server);
    const inUrl = authorizationIn(server);
    server.username = server.password = '';
    const impersonation = this.impersonation();
    if (server.protocol === 'http:') {
      if (user.token || user.tokenFile || user.username || user.exec) {
        this.warn("the server is plain http, so the user's credentials are not sent; use https");
      }
      return { server, tls: {}, authorization: inUrl, impersonation, files };
    }
    const tls = await this.tls();
    const own = await this.authorization();
    if (inUrl && (own || user.exec))
      this.warn("the name and password in server are sent, and not the user's; remove one");
    const authorization = inUrl ?? own;
    const exec = user.exec && !authorization && !tls.cert ? describeExec(file, user.exec, cluster, tls.ca) : undefined;
    return { server, proxy, tls, authorization, exec, impersonation, files };
  }

  private warn(warning: string): void {
    this.onWarning(`${this.file}: ${warning}`);
  }

  private refuse(problem: string): never {
    throw new UserError(`${this.file}: ${problem}`);
  }

  private server(): URL {
    const { server } = this.cluster;
    const url = URL.parse(server.includes('://') ? server : `http://${server}`);
    if (!url || !/^https?:$/.test(url.protocol)) this.refuse('server is not a URL; write https://host:port');
    if (!isSafeUrl(url)) this.refuse('the server is plain http beyond loopback, where tokens could be read; use https');
    return url;
  }

  private proxy(server: URL): URL | undefined {
    if (!this.cluster['proxy-url']) return undefined;
    const url = URL.parse(this.cluster['proxy-url']);
    if (!url || !/^(https?|socks5h?):$/.test(url.protocol)) {
      this.refuse('proxy-url must start with http://, https:// or socks5://');
    }
    if (server.protocol === 'http:')
      this.refuse('proxy-url would see plain http, with its tokens; use an https server');
    return url;
  }

  private read(path: string): Promise<string> {
    const absolute = resolve(dirname(this.file), path);
    this.files.push(absolute);
    return readText(absolute);
  }

  private async pem(key: string, path?: string | null, data?: string | null): Promise<string | undefined> {
    if (path && data) this.warn(`${key} is ignored, since ${key}-data is set; remove one`);
    if (data) return new TextDecoder().decode(Buffer.from(data, 'base64'));
    return path ? this.read(path) : undefined;
  }

  private async tls(): Promise<ClientTls> {
    const { file, cluster, user } = this;
    const ca = await this.pem(
      'certificate-authority',
      cluster['certificate-authority'],
      cluster['certificate-authority-data'],
    );
    if (ca !== undefined) parseCertificates(ca, `${file}: certificate-authority`);
    const insecure = cluster['insecure-skip-tls-verify'] === true;
    if (insecure) this.warn('insecure-skip-tls-verify lets anyone on the network pose as the server; use only a CA');
    const trust = { ca, insecure, servername: cluster['tls-server-name'] || undefined };

    const cert = await this.pem('client-certificate', user['client-certificate'], user['client-certificate-data']);
    const hasKey = Boolean(user['client-key'] || user['client-key-data']);
    if (cert === undefined) {
      if (hasKey) this.warn('client-key is ignored, since there is no client-certificate; add it');
      return trust;
    }
    if (!hasKey) this.refuse('the user needs client-certificate and client-key together');
    const key = (await this.pem('client-key', user['client-key'], user['client-key-data'])) ?? '';
    const [leaf] = parseCertificates(cert, `${file}: client-certificate`);
    const privateKey = parsePrivateKey(key, `${file}: client-key`);
    try {
      if (!leaf.checkPrivateKey(privateKey)) throw new Error("the key is another certificate's");
      createSecureContext({ cert, key, ca: [] });
    } catch (error) {
      this.refuse(`the client certificate and key are not a usable pair (${messageOf(error)}); replace them together`);
    }
    return { ...trust, cert, key };
  }

  private async authorization(): Promise<string | undefined> {
    const { username, password } = this.user;
    const token = (await this.token())?.trim();
    if (!token) return username ? basicAuthorization(username, password ?? '') : undefined;
    if (/[^\t\x20-\x7e]/.test(token)) this.refuse('the token has a line break or another character that HTTP forbids');
    if (username) this.warn('username and password are ignored, since there is a token; remove one');
    return `Bearer ${token}`;
  }

  private async token(): Promise<string | undefined> {
    const { token, tokenFile, 'token-file': misspelt, 'auth-provider': provider } = this.user;
    if (misspelt) this.warn('kubectl does not know token-file; write tokenFile');
    const path = tokenFile || (token ? undefined : misspelt);
    if (path) {
      try {
        const content = await this.read(path);
        return content.trim() ? content : this.refuse(`the token file ${path} is empty; restore its content`);
      } catch (error) {
        if (!token) throw error;
        this.warn(`token is used in place of tokenFile (${messageOf(error)})`);
      }
    }
    if (!provider) return token ?? undefined;
    const { 'id-token': idToken, 'access-token': accessToken, tokenFile: providerFile } = provider.config ?? {};
    if (typeof providerFile === 'string') return this.read(providerFile);
    const stored = token || idToken || accessToken;
    const advice = 'auth-provider is not supported, and no token is renewed; use exec';
    if (!stored && !this.user['client-certificate'] && !this.user['client-certificate-data']) this.refuse(advice);
    this.warn(advice);
    return typeof stored === 'string' ? stored : undefined;
  }

  private impersonation(): Record<string, string[]> {
    const { as, 'as-uid': uid, 'as-groups': groups, 'as-user-extra': extra } = this.user;
    const asked: [string, string[]][] = [
      ['user', as ? [as] : []],
      ['uid', uid ? [uid] : []],
      ['group', groups ?? []],
      ...Object.entries(extra ?? {}).map(([key, values]): [string, string[]] => [
        `extra-${encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29')}`,
        values,
      ]),
    ];
    const headers = asked.filter(([, values]) => values.length > 0);
    if (!as && headers.length > 0) this.warn('as-uid, as-groups and as-user-extra are ignored without as; add it');
    // Node writes each character of a header as one byte, and Kubernetes expects UTF-8.
    const asBytes = (value: string): string => Buffer.from(value).toString('latin1');
    return as ? Object.fromEntries(headers.map(([name, values]) => [`impersonate-${name}`, values.map(asBytes)])) : {};
  }
}

function podContext(): { file: string; cluster: ClusterEntry; user: UserEntry } {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
  if (!host) throw new UserError('there is no way to reach the apiserver outside a pod; name a kubeconfig');
  const server = `https://${formatAddress({ host, port: Number(port || 443) })}`;
  return {
    file: "the pod's service account",
    cluster: { server, 'certificate-authority': `${POD_ACCOUNT}/ca.crt` },
    user: { tokenFile: `${POD_ACCOUNT}/token` },
  };
}

/** Reads a kubeconfig or, with no file, the pod's service account. It runs no command and reaches no network. */
export async function readKubeconfig(
  file: string | undefined,
  warn: (warning: string) => void = () => undefined,
  choice?: ContextChoice,
): Promise<Kubeconfig> {
  const context = file === undefined ? podContext() : await readContext(file, warn, choice);
  return new Resolver(context.file, context.cluster, context.user, warn).resolve();
}

/** A kubeconfig, with its certificates, keys, token file and exec command. */
export function declareKubeconfig(path: string | undefined): DeclaredFile[] {
  const findNamed = async (): Promise<string[]> => {
    const { files, exec } = await readKubeconfig(path);
    return exec?.command.includes('/') ? [...files, exec.command] : files;
  };
  return path ? [{ path, findNamed }] : [];
}
