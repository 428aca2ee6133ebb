/** HTTPS_PROXY and NO_PROXY, read as Go reads them. */
import { BlockList, isIP } from 'node:net';
import { domainToASCII } from 'node:url';
import { UserError } from '../support/errors.js';
import { hostOf, portOf } from './address.js';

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
