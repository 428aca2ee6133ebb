import { demand, verdictOf, type Check } from '../check.js';
import { lookUp, randomToken, USER } from '../samples.js';
import { shapeCheck } from './calls.js';

/** Each would match other users if it were pasted into an LDAP filter, a SQL query or a URL. */
const PATTERNS = ['*', '*)(objectClass=*', '%', "' OR '1'='1", '..', '../me'];

export const enrichChecks: Check[] = [
  shapeCheck(
    'enrich',
    {
      id: 'unknown-user',
      rule: 'enricher.proto: any text may be looked up, and a user whom the plugin does not know gets a verdict',
      advice: 'Return ENRICH_OUTCOME_REJECTED, or ENRICH_OUTCOME_ENRICHED with no groups.',
    },
    () => [randomToken(), `é山😀 %s "'\\ (`, '__proto__', randomToken().padEnd(4096, 'x')].map(lookUp),
  ),
  shapeCheck(
    'enrich',
    {
      id: 'large',
      rule: 'user.proto: a user may have thousands of groups, and any extra key',
      advice: 'Accept requests of up to 4 MiB.',
    },
    () => {
      const groups = Array.from({ length: 5000 }, (_, index) => `group-${index}`);
      return [{ lookup: USER.username, user: { ...USER, groups, extra: { constructor: { values: [] } } } }];
    },
  ),
  {
    id: 'literal-lookup',
    rule: 'enricher.proto: lookup is never read as a pattern or a query',
    advice: 'Escape lookup, or pass it as a parameter.',
    async run(subject) {
      const stranger = await verdictOf(subject, 'enrich', lookUp(randomToken()));
      const everyones = new Set(stranger.response?.groups);
      for (const pattern of PATTERNS) {
        const answer = await verdictOf(subject, 'enrich', lookUp(pattern));
        // A plugin may build a group's name from the lookup itself.
        const foreign = answer.response?.groups?.filter((group) => !everyones.has(group) && !group.includes(pattern));
        demand(answer.result === 'rejected' || !foreign?.length, lookUp(pattern), answer);
      }
    },
  },
];
