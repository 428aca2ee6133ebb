import * as z from 'zod';
import { strictObject } from '../../files/schema.js';
import type { Builtin } from '../builtin.js';
import { backendKeys, baseUrl } from '../login-support/settings.js';
import { tokenApiBuiltin } from '../login-support/token-api.js';
import { TOKEN_PREFIXES } from '../token-forms.js';
import { identify } from './identify.js';

const MAX_ORGS = 20;
const ORGS_ADVICE = 'list the organisations whose members may log in, since anyone can open an account';

const org = z
  .string("write an organisation's name alone")
  .regex(/^\w[\w-]{0,99}$/, "write an organisation's name as in its URL")
  .toLowerCase();

export const builtin: Builtin = {
  schema: (baseDir) =>
    strictObject({
      apiUrl: baseUrl.prefault('https://api.github.com'),
      orgs: z.array(org, ORGS_ADVICE).min(1, ORGS_ADVICE).max(MAX_ORGS),
      ...backendKeys(baseDir),
    }).transform((settings) =>
      tokenApiBuiltin(settings, TOKEN_PREFIXES.github, (get, token) => identify(settings, get, token)),
    ),
};
