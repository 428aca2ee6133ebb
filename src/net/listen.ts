import { once } from 'node:events';
import { lstat, rm } from 'node:fs/promises';
import { connect, createServer, type Server } from 'node:net';
import { formatAddress, type Address } from './address.js';
import { codeOf, messageOf, UserError } from '../support/errors.js';

/** Removes a socket that a killed process left behind, and nothing else. */
async function removeStaleSocket(path: string): Promise<void> {
  const info = await lstat(path).catch(() => undefined);
  if (!info?.isSocket()) return;
  const probe = connect(path);
  const failure = await once(probe, 'connect').then(() => undefined, codeOf);
  probe.destroy();
  if (failure === 'ECONNREFUSED') await rm(path, { force: true });
}

/** A listening socket that this process was started with. */
export interface InheritedSocket {
  fd: number;
}

/** The first socket that systemd passes, if it has passed any to this very process. */
export function systemdSocket(): InheritedSocket | undefined {
  const { LISTEN_FDS: count, LISTEN_PID: pid = String(process.pid) } = process.env;
  return Number(count) > 0 && pid === String(process.pid) ? { fd: 3 } : undefined;
}

/** Starts listening, and returns the address, with the port that the system chose for 0. */
export async function listen(
  server: Server,
  address: Address | InheritedSocket,
  options: { ownerOnly?: boolean } = {},
): Promise<Address> {
  try {
    if ('path' in address) await removeStaleSocket(address.path);
    // The mask leaves no moment, as a later chmod would, in which others can connect.
    const mask = options.ownerOnly ? process.umask(0o177) : undefined;
    try {
      // With no host Node takes both families, or only IPv4 on a kernel that lacks IPv6.
      server.listen('host' in address && address.host === '::' ? { port: address.port } : address);
    } finally {
      if (mask !== undefined) process.umask(mask);
    }
    await once(server, 'listening');
  } catch (error) {
    if ('fd' in address) {
      throw new UserError(
        `LISTEN_FDS is set, but descriptor ${address.fd} is no listening socket (${messageOf(error)}); check the socket unit`,
      );
    }
    const advice =
      codeOf(error) === 'EADDRINUSE'
        ? 'it is in use; stop the other program or choose another address'
        : `${messageOf(error)}; check that the host or folder exists and that this user may use it`;
    throw new UserError(`cannot listen on ${formatAddress(address)}: ${advice}`);
  }
  const bound = server.address();
  if ('fd' in address)
    return bound instanceof Object ? { host: bound.address, port: bound.port } : { path: bound ?? '' };
  return 'path' in address || !(bound instanceof Object) ? address : { host: address.host, port: bound.port };
}

const handedOut = new Set<number>();

/** A loopback port that is free now, for a program that cannot be told to choose its own. */
export async function freePort(): Promise<number> {
  const server = createServer();
  const address = await listen(server, { host: '127.0.0.1', port: 0 });
  await once(server.close(), 'close');
  if (!('port' in address) || handedOut.has(address.port)) return freePort();
  handedOut.add(address.port);
  return address.port;
}
