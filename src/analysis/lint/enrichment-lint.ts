/** Finds enrichment that loads, and that could give a login someone else's groups, or too few of its own. */
import type { Config } from '../../config/load.js';
import { ExplainedError } from '../../support/errors.js';
import { Findings } from '../../support/findings.js';

export async function lintEnrichment({
  authentication = [],
  plugins,
  limits,
}: Config): Promise<Pick<Findings, 'warnings' | 'unjudged'>> {
  const { warnings, unjudged } = new Findings();
  for (const { plugin, match, enrich } of authentication.filter((entry) => entry.enrich.length > 0)) {
    const counting = plugins.get(plugin)?.configured?.logins?.countIssuers?.(limits.file);
    const issuers =
      (await counting?.catch((error: unknown) => {
        if (!(error instanceof ExplainedError)) throw error;
        unjudged.push(
          `whether one issuer of plugin "${plugin}" can get the groups of another's user could not be judged: ${error.message}`,
        );
        return undefined;
      })) ?? 1;
    const isOneIssuer = issuers <= 1 || (match?.jwtIssuer?.length === 1 && !match.tokenPrefix);
    for (const { plugin: enricher, by, stripPrefix, completesGroups } of enrich) {
      if (!isOneIssuer && !stripPrefix) {
        warnings.push(
          `any of the ${issuers} issuers of plugin "${plugin}" can name another's user by ${by}, and get that user's groups from "${enricher}"; give the entry a match with one jwtIssuer, or the enricher a stripPrefix`,
        );
      }
      if (completesGroups && plugins.get(enricher)?.configured?.logins?.passesUnknownUsers) {
        warnings.push(
          `plugin "${enricher}" has both completesGroups and allowUnknownUsers, so a user whom it does not know logs in with no groups, and escapes their denies; remove one of the two`,
        );
      }
    }
  }
  return { warnings, unjudged };
}
