import { isUtf8 } from 'node:buffer';
import { abstain, reject } from '../../sdk/answers.js';
import type { Builtin, BuiltinHost, Handlers } from '../builtin.js';
import { declareCertificates, declareKey } from '../declared-files.js';
import { declareSecret } from '../login-support/settings.js';
import { type Login, toEnrichAnswer, toLoginAnswer } from '../login-support/answers.js';
import { BackendGate } from '../login-support/backend-gate.js';
import { Rejection } from '../rejection.js';
import { TOKEN_PREFIXES } from '../token-forms.js';
import { Directory } from './directory.js';
import { findGroups } from './groups.js';
import { LockoutGuard } from './lockout-guard.js';
import { type LdapSettings, settingsSchema } from './settings.js';
import { assertEnabled, assertSoleOwner, assertStateIsReadable, findUser, hasName, namesOf } from './users.js';

export const [TOKEN_PREFIX] = TOKEN_PREFIXES.ldap;
const MAX_TOKEN_LENGTH = 8192;

interface Credentials {
  name: string;
  password: string;
}

/** Reads Guard's token, the base64 of `user:password`. Undefined for anything else. */
function parseToken(token: string): Credentials | undefined {
  const encoded = token.startsWith(TOKEN_PREFIX) ? token.slice(TOKEN_PREFIX.length) : token;
  if (encoded.length > MAX_TOKEN_LENGTH || !/^[A-Za-z\d+/]+={0,2}$/.test(encoded)) return undefined;
  const bytes = Buffer.from(encoded, 'base64');
  const text = isUtf8(bytes) ? bytes.toString() : '';
  const colon = text.indexOf(':');
  return colon < 1 ? undefined : { name: text.slice(0, colon), password: text.slice(colon + 1) };
}

async function start(settings: LdapSettings, host: BuiltinHost): Promise<Handlers> {
  const directory = await Directory.start(settings, host);
  const lockout = new LockoutGuard(settings.wrongPasswords);
  const gateOptions = { host, cacheFor: settings.cacheFor };
  // Separate, so that junk tokens cannot hold up the enrichment of other plugins' logins.
  const gates = { logins: new BackendGate<Login>(gateOptions), enrichments: new BackendGate<string[]>(gateOptions) };

  const logIn = async ({ name, password }: Credentials, signal: AbortSignal): Promise<Login> => {
    const find = directory.finder(signal);
    const user = await findUser(find, settings, name);
    // The name is left out, since people paste passwords into the wrong place.
    if (!user) throw new Rejection('the directory has no such user');
    assertEnabled(user);
    await lockout.verify(user, password, () => directory.bind(user.dn, password, signal), signal);
    await assertSoleOwner(find, settings, user, name);
    return { ...namesOf(user, settings), groups: await findGroups(find, settings.groupSearch, user) };
  };

  const listGroups = async (name: string, signal: AbortSignal): Promise<string[]> => {
    const find = directory.finder(signal);
    const user = await findUser(find, settings, name);
    if (!user && settings.allowUnknownUsers) return [];
    if (!user) throw new Rejection(`the directory has no user ${JSON.stringify(name)}`);
    if (!hasName(user, settings, name))
      throw new Rejection(`${JSON.stringify(name)} only resembles the name of ${user.dn}`);
    assertStateIsReadable(user);
    assertEnabled(user);
    return findGroups(find, settings.groupSearch, user);
  };

  return {
    cacheable: true,
    authenticate({ token }, caller) {
      const credentials = parseToken(token);
      if (!credentials)
        return token.startsWith(TOKEN_PREFIX) ? reject('the token is not the base64 of user:password') : abstain();
      // A bind with no password is anonymous, and succeeds. Some servers end a password at its first NUL.
      if (/^(\0|$)/.test(credentials.password)) return reject('the password is empty');
      if (credentials.password.endsWith('\n'))
        return reject('the password ends in a line break; encode it with printf, not echo');
      return toLoginAnswer(gates.logins.ask(token, caller, (signal) => logIn(credentials, signal)));
    },
    enrich: ({ lookup }, caller) =>
      toEnrichAnswer(gates.enrichments.ask(lookup, caller, (signal) => listGroups(lookup, signal))),
  };
}

export const builtin: Builtin = {
  schema: (baseDir) =>
    settingsSchema(baseDir).transform((settings) => ({
      roles: ['authenticate', 'enrich'],
      files: [
        ...declareCertificates(settings.ca, settings.rootCA, settings.clientCert),
        ...declareKey(settings.clientKey),
        ...declareSecret(settings.bindPWFile),
      ],
      logins: {
        passesUnknownUsers: settings.allowUnknownUsers,
        listNameStarts: () => Promise.resolve({ usernames: [''], groups: settings.groupSearch ? [''] : [] }),
      },
      start: (host: BuiltinHost) => start(settings, host),
    })),
};
