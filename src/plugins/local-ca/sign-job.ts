/** Checks one request and issues its certificate. A large request is handled in a worker. */
import { mayBeCostly, parseRequest } from '../../kubernetes/model/certificate-request.js';
import { UserError } from '../../support/errors.js';
import type { NamedText, ParseJob } from '../../workers/parse.js';
import { altNameExtensions, readAltNames } from './alt-names.js';
import { authorityOf, type AuthorityFiles } from './authority.js';
import { checkRules } from './signer-rules.js';
import { usageExtensions } from './usages.js';

/** `text` is the request. */
interface Order extends NamedText {
  signerName: string;
  usages: readonly string[];
  lifeMs: number;
  authority: AuthorityFiles;
}

/** Gives a PEM chain, or throws a UserError for a request that is to be refused. */
export const signJob: ParseJob<Order, string> = {
  name: 'local-ca',
  mayBeCostly,
  async run({ text, signerName, usages, lifeMs, authority }) {
    const parsed = parseRequest(text);
    const { request } = parsed;
    if (!(await request.verify().catch(() => false))) {
      throw new UserError("the request's signature is wrong, or its key is not RSA, Ed25519, P-256, P-384 or P-521");
    }
    const altNames = readAltNames(request);
    checkRules(signerName, { ...parsed, usages, altNames });
    const extensions = [...usageExtensions(usages), ...altNameExtensions(altNames, request)];
    return [await authorityOf(authority).issue(request, extensions, lifeMs)];
  },
};
