import { unescape } from 'node:querystring';

export function basicAuthorization(username: string, password: string = ''): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;
}

/** The header for the `name:password@` of a URL, if it has one. */
export function authorizationIn({ username, password }: URL): string | undefined {
  return username || password ? basicAuthorization(unescape(username), unescape(password)) : undefined;
}
