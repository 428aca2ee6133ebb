/** Finds authentication entries that load, and yet leak tokens to a third party or give a login the wrong names. */
import type { Config } from '../../config/load.js';
import type { AuthenticationEntry } from '../../config/schema.js';
import { canonicalIssuer } from '../../kubernetes/model/jwt.js';
import type { NameStarts } from '../../plugins/builtin.js';
import { TOKEN_PREFIXES } from '../../plugins/token-forms.js';
import { ExplainedError } from '../../support/errors.js';
import { Findings } from '../../support/findings.js';
import { matchesPattern } from '../../support/text.js';

/** The starts of names that EKS keeps for itself. */
const CLOUD_PREFIXES = ['eks:', 'aws:', 'amazon:', 'iam:'];
/** With the users to whom AKS gives its own roles. */
const CLOUD_USERS = [...CLOUD_PREFIXES, 'aksService', 'clusterAdmin', 'clusterUser'];
export const ANY_NAME: NameStarts = { usernames: [''], groups: [''] };
const NO_NAME: NameStarts = { usernames: [], groups: [] };

export function overlap(some: readonly string[], others: readonly string[]): boolean {
  return some.some((one) => others.some((other) => one.startsWith(other) || other.startsWith(one)));
}

export function findTokenLeaks({ authentication = [], plugins }: Config): string[] {
  const prefixesOf = ({ plugin, match }: AuthenticationEntry): readonly string[] =>
    match ? (match.tokenPrefix ?? []) : (plugins.get(plugin)?.configured?.logins?.recipient?.prefixes ?? []);
  const issuersOf = ({ match }: AuthenticationEntry): string[] => match?.jwtIssuer?.map(canonicalIssuer) ?? [];

  return authentication.flatMap((entry, index) => {
    const { builtin, configured } = plugins.get(entry.plugin) ?? {};
    const recipient = configured?.logins?.recipient;
    if (!recipient) return [];
    const { origin } = new URL(recipient.url);
    const warn = (whose: string): string[] => [
      `plugin "${entry.plugin}" would send ${whose} to ${origin}; give its entry a "match" that fits only its own tokens`,
    ];
    if (!entry.match && recipient.prefixes.length === 0) return warn("any opaque token, other systems' too,");

    const hasOwnForm = recipient.prefixes.length > 0;
    if (hasOwnForm && entry.match?.jwtIssuer) return warn('JWTs, which that server does not issue,');
    const [system] =
      Object.entries(TOKEN_PREFIXES).find(
        ([name, prefixes]) => name !== builtin && overlap(prefixesOf(entry), prefixes),
      ) ?? [];
    if (system) return warn(`${system} tokens`);

    // An earlier entry keeps its tokens from a later one, but not from a shadow.
    const rival = authentication.slice(entry.mode === 'shadow' ? 0 : index + 1).find((other) => {
      const url = plugins.get(other.plugin)?.configured?.logins?.recipient?.url;
      if (other.plugin === entry.plugin || (url && new URL(url).origin === origin)) return false;
      return (
        overlap(prefixesOf(entry), prefixesOf(other)) ||
        issuersOf(other).some((issuer) => issuersOf(entry).includes(issuer))
      );
    });
    return rival ? warn(`the tokens of plugin "${rival.plugin}"`) : [];
  });
}

/** Only the proxy can stand before a managed cluster, whose own role bindings name the cloud's users and groups. */
async function lintCloudNames(
  { authentication = [], plugins, limits, proxy }: Config,
  findings: Findings,
): Promise<void> {
  if (!proxy) return;
  const startsOf = async (plugin: string): Promise<NameStarts> => {
    const { configured } = plugins.get(plugin) ?? {};
    if (!configured) return ANY_NAME;
    try {
      return (await configured.logins?.listNameStarts?.(limits.file)) ?? NO_NAME;
    } catch (error) {
      if (!(error instanceof ExplainedError)) throw error;
      findings.unjudged.push(
        `whether plugin "${plugin}" can give out a cloud's own names could not be judged: ${error.message}`,
      );
      return NO_NAME;
    }
  };
  for (const entry of authentication.filter(({ mode }) => mode !== 'shadow')) {
    if (CLOUD_USERS.some((name) => entry.allowReserved.some((pattern) => matchesPattern(pattern, name)))) continue;
    const judge = (
      plugin: string,
      key: 'usernamePrefix' | 'groupPrefix',
      prefix: string,
      starts: readonly string[],
    ): void => {
      const names = key === 'usernamePrefix' ? CLOUD_USERS : CLOUD_PREFIXES;
      const prefixed = starts.map((start) => prefix + start);
      const taken = names.find((name) => prefix.startsWith(name) || overlap([name], prefixed));
      if (taken === undefined) return;
      findings.warnings.push(
        `plugin "${plugin}" can give out names that a cloud's own role bindings use, such as "${taken}..."; set a ${key} of your own, or if that is meant, add "${taken}*" to the entry's allowReserved`,
      );
    };
    const { usernames, groups } = await startsOf(entry.plugin);
    judge(entry.plugin, 'usernamePrefix', entry.usernamePrefix, usernames);
    judge(entry.plugin, 'groupPrefix', entry.groupPrefix, groups);
    for (const { plugin, groupPrefix } of entry.enrich)
      judge(plugin, 'groupPrefix', groupPrefix, (await startsOf(plugin)).groups);
  }
}

/** Judges the names that logins get, from their own plugins and from enrichers. */
export async function lintLogins(config: Config): Promise<Pick<Findings, 'warnings' | 'unjudged'>> {
  const { authentication = [], plugins, limits } = config;
  const findings = new Findings();
  const { warnings, unjudged } = findings;
  await lintCloudNames(config, findings);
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
