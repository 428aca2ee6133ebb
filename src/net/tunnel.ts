import { once } from 'node:events';
import { request } from 'node:http';
import { connect, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { connect as connectTls } from 'node:tls';
import { formatAddress, hostOf, portOf, type TcpAddress } from './address.js';
import { authorizationIn } from './basic-auth.js';
import { tlsConnectOptions, type ClientTls } from './tls-options.js';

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
