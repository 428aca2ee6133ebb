/** URLs as Go's net/url reads them. JavaScript's URL would resolve dots, drop default ports and change the host's case. */
import { unescape } from 'node:querystring';
import { type Library, Opaque, succeeds } from './values.js';

const PARTS = /^(?:([a-z][a-z\d+.-]*):)?(?:\/\/([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#(.*))?$/is;
const HOST =
  /^(?:\[[\da-f:.]+(?:%25[\w.~-]+)?\]|(?:[\w.~!$&'()*+,;=:<>"\u0080-\uffff-]|%[89a-f][\da-f]|%25)*)(?::\d*)?$/i;
const USER = /^[\w.:~!$&'()*+,;=%@-]*$/;
const BAD_ESCAPE = /%(?![\da-f]{2})/i;

export class Url extends Opaque {
  readonly scheme: string;
  readonly host: string;
  readonly path: string;
  readonly query: string;

  constructor(private readonly text: string) {
    super();
    const [, scheme = '', authority = '', path = '', query = '', fragment = ''] = PARTS.exec(text) ?? [];
    const at = authority.lastIndexOf('@');
    const user = authority.slice(0, Math.max(0, at));
    const host = authority.slice(at + 1);
    const isValid =
      (scheme !== '' || text.startsWith('/') || text === '*') &&
      !/[^ -~\u0080-\uffff]/.test(text) &&
      // Go first reads it as a request's target, in which a # does not end the host.
      !(scheme && authority && !path && text.charAt(scheme.length + 3 + authority.length) === '#') &&
      USER.test(user) &&
      HOST.test(host) &&
      (host.endsWith(']') || /^[^:]*$|:\d*$/.test(host)) &&
      ![user, path, fragment].some((part) => BAD_ESCAPE.test(part));
    if (!isValid) throw new Error('url() takes an absolute URL or an absolute path');
    this.scheme = scheme.toLowerCase();
    this.host = unescape(host);
    this.path = scheme && !path.startsWith('/') ? '' : path;
    this.query = query;
  }

  get key(): string {
    return this.scheme + this.text.slice(this.scheme.length);
  }
}

function escapedPath({ path }: Url): string {
  if (/^[\w.~!$&'()*+,;=:@[\]%/-]*$/.test(path)) return path;
  const escapeBytes = (run: string): string => Buffer.from(run).toString('hex').toUpperCase().replace(/../g, '%$&');
  return unescape(path).replace(/[^\w.~$&+,/:;=@-]+/g, escapeBytes);
}

function queryOf({ query }: Url): Map<string, string[]> {
  const values = new Map<string, string[]>();
  const pairs = query.split('&').filter((pair) => !pair.includes(';') && !BAD_ESCAPE.test(pair));
  for (const [name, value] of new URLSearchParams(`&${pairs.join('&')}`)) {
    const list = values.get(name) ?? [];
    list.push(value);
    values.set(name, list);
  }
  return values;
}

export const URLS: Library = {
  'url(string): URL': (text: string) => new Url(text),
  'isURL(string): bool': (text: string) => succeeds(() => new Url(text)),
  'URL.getScheme(): string': ({ scheme }: Url) => scheme,
  'URL.getHost(): string': ({ host }: Url) => host,
  'URL.getHostname(): string': ({ host }: Url) => host.replace(/:\d*$/, '').replace(/^\[(.*)\]$/, '$1'),
  'URL.getPort(): string': ({ host }: Url) => /:(\d*)$/.exec(host)?.[1] ?? '',
  'URL.getEscapedPath(): string': escapedPath,
  'URL.getQuery(): map<string, list<string>>': queryOf,
};
