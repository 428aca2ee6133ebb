import { isIP } from 'node:net';
import { resolve } from 'node:path';
import { UserError } from '../support/errors.js';

export interface TcpAddress {
  host: string;
  port: number;
}
export type Address = TcpAddress | { path: string };

const MAX_SOCKET_PATH_BYTES = 107;

/** Reads `host:port` or `[v6]:port`. */
export function parseTcpAddress(text: string): TcpAddress {
  const match = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d{1,5})$/i.exec(text);
  const port = Number(match?.[3]);
  if (!match || port > 65535) throw new UserError(`${JSON.stringify(text)} is not host:port, as in 127.0.0.1:9443`);
  return { host: (match[1] ?? match[2] ?? '').toLowerCase(), port };
}

export function socketAddress(path: string): { path: string } {
  if (Buffer.byteLength(path) > MAX_SOCKET_PATH_BYTES) {
    throw new UserError(`the socket path ${path} is over ${MAX_SOCKET_PATH_BYTES} bytes; choose a shorter one`);
  }
  return { path };
}

/** Reads `unix:///path`, `unix:relative/path`, `dns:///host:port` or `host:port`. */
export function parseAddress(text: string, baseDir: string = '.'): Address {
  const path = /^unix:(?:\/\/(?=\/)|(?!\/\/))(.+)$/i.exec(text)?.[1];
  if (path !== undefined) return socketAddress(resolve(baseDir, path));
  const hostAndPort = text.replace(/^dns:(\/\/\/)?(?=.*:)/i, '');
  if (hostAndPort.includes('/') || !hostAndPort.includes(':')) {
    throw new UserError(`${JSON.stringify(text)} is not an address; write unix:///path, dns:///host:port or host:port`);
  }
  return parseTcpAddress(hostAndPort);
}

export function formatAddress(address: Address): string {
  if ('path' in address) return `unix://${address.path}`;
  return isIP(address.host) === 6 ? `[${address.host}]:${address.port}` : `${address.host}:${address.port}`;
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIP(host) === 4 && host.startsWith('127.'));
}

/** Whether traffic to this address stays on the machine, and so may go without TLS. */
export function isLocal(address: Address): boolean {
  return 'path' in address || isLoopback(address.host);
}

/** Whether secrets may be sent there: over HTTPS, or in the clear on loopback. */
export function isSafeUrl(url: URL): boolean {
  return url.protocol === 'https:' || (url.protocol === 'http:' && isLoopback(hostOf(url)));
}

/** A URL's host, without the brackets of an IPv6 address. */
export function hostOf({ hostname }: URL): string {
  return hostname.startsWith('[') ? hostname.slice(1, -1) : hostname;
}

export function portOf({ port, protocol }: URL): number {
  if (port) return Number(port);
  return protocol === 'https:' ? 443 : protocol.startsWith('socks') ? 1080 : 80;
}
