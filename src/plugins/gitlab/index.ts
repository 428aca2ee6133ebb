import * as z from 'zod';
import { strictObject } from '../../files/schema.js';
import type { Builtin } from '../builtin.js';
import { backendKeys, baseUrl } from '../login-support/settings.js';
import { tokenApiBuiltin } from '../login-support/token-api.js';
import { TOKEN_PREFIXES } from '../token-forms.js';
import { identify } from './identify.js';

const MAX_GROUPS = 1000;
const GROUPS_ADVICE = 'list the groups whose members may log in, since anyone can open an account';

const fullPath = z
  .string()
  .regex(/^[\w.-]+(\/[\w.-]+)*$/, "write a group's full path as in its URL, such as acme/platform")
  .toLowerCase();

export const builtin: Builtin = {
  schema: (baseDir) =>
    strictObject({
      apiUrl: baseUrl.prefault('https://gitlab.com/api/v4'),
      groups: z.array(fullPath, GROUPS_ADVICE).min(1, GROUPS_ADVICE).max(MAX_GROUPS),
      minAccessLevel: z
        .literal(
          [5, 10, 15, 20, 30, 40, 50],
          'write 10 (guest), 20 (reporter), 30 (developer), 40 (maintainer) or 50 (owner)',
        )
        .default(10),
      ...backendKeys(baseDir),
    }).transform((settings) => tokenApiBuiltin(settings, TOKEN_PREFIXES.gitlab, (get) => identify(settings, get))),
};
