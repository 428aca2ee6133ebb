/** Outgoing proxies: HTTPS_PROXY and NO_PROXY, read as Go reads them, and the tunnel through one. */
import { once } from 'node:events';
import { request } from 'node:http';
import { BlockList, connect, isIP, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { connect as connectTls } from 'node:tls';
import { domainToASCII } from 'node:url';
import { UserError } from '../support/errors.js';
import { formatAddress, hostOf, portOf, type TcpAddress } from './address.js';
import { authorizationIn } from './basic-auth.js';
import { type ClientTls, tlsConnectOptions } from './tls-options.js';

function isInRange(host: string, network: string, bits?: number): boolean {
  const familyOf = (ip: string): 'ipv4' | 'ipv6' => (isIP(ip) === 4 ? 'ipv4' : 'ipv6');
  const width = isIP(network) === 4 ? 32 : 128;
  if (!isIP(host) || !isIP(network) || (bits ?? 0) > width) return false;
  // Node would find every IPv4 address in ::/0.
  if (isIP(host) === 4 && width === 128 && (bits ?? width) < 96) return false;
  const range = new BlockList();
  range.addSubnet(network, bits ?? width, familyOf(network));
  return range.check(host, familyOf(host));
}

function excludes(entry: string, host: string, port: number): boolean {
  if (entry === '*') return true;
  const [, network, bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (network) return isInRange(host, network, Number(bits));
  const [, bracketed, plain, onlyPort] = /^(?:\[(.*)\]|([^:]*)):([^:]*)$/.exec(entry) ?? [];
  const name = bracketed ?? plain ?? entry;
  if (name === '' || (onlyPort && onlyPort !== String(port))) return false;
  if (isIP(name) || isIP(host)) return isInRange(host, name);
  const written = name.replace(/^\*\./, '.');
  const domain = domainToASCII(written) || written;
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

/** The proxy for an https URL. Plain HTTP is for loopback, and never goes to a proxy. */
export function proxyFor(url: URL, env: NodeJS.ProcessEnv = process.env): URL | undefined {
  const setting = env.HTTPS_PROXY || env.https_proxy;
  if (!setting || url.protocol !== 'https:') return undefined;
  const host = hostOf(url);
  if (host === 'localhost' || isInRange(host, '127.0.0.0', 8) || isInRange(host, '::1')) return undefined;
  const entries = (env.NO_PROXY || env.no_proxy || '').toLowerCase().split(',');
  if (entries.some((entry) => excludes(entry.trim(), host, portOf(url)))) return undefined;
  const proxy = URL.parse(setting.includes('://') ? setting : `http://${setting}`);
  if (!proxy) throw new UserError('HTTPS_PROXY is not a URL; write http://host:port, and escape any password');
  return proxy;
}

/** Go checks an https proxy against the CA of the server behind it. A proxy that the system's roots vouch for works too. */
export function connectToProxy(proxy: URL, { ca }: ClientTls, useSystemRoots: boolean): Socket {
  const address = { host: hostOf(proxy), port: portOf(proxy) };
  if (proxy.protocol !== 'https:') return connect(address);
  return connectTls({ ...address, ...tlsConnectOptions(address.host, useSystemRoots ? {} : { ca }) });
}

async function askSocksProxy(socket: Socket, proxy: URL, destination: TcpAddress): Promise<void> {
  const [{ SocksClient }] = await Promise.all([import('socks'), once(socket, 'connect')]);
  const login = { userId: unescape(proxy.username), password: unescape(proxy.password) };
  await SocksClient.createConnection({
    command: 'connect',
    proxy: { type: 5, host: hostOf(proxy), port: portOf(proxy), ...login },
    destination,
    existing_socket: socket,
  });
}

/** Asks the proxy at the other end of `socket` to join it to `destination`. */
export function openTunnel(socket: Socket, proxy: URL, destination: TcpAddress): Promise<void> {
  if (proxy.protocol.startsWith('socks5')) return askSocksProxy(socket, proxy, destination);
  const host = formatAddress(destination);
  const authorization = authorizationIn(proxy);
  const headers = { host, ...(authorization && { 'proxy-authorization': authorization }) };
  return new Promise((resolve, reject) => {
    request({ method: 'CONNECT', path: host, headers, createConnection: () => socket })
      .on('connect', ({ statusCode }) =>
        statusCode === 200 ? resolve() : reject(new Error(`it answered HTTP ${statusCode}`)),
      )
      .on('error', reject)
      .end();
  });
}
