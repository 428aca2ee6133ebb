import type { Config } from '../../config/load.js';
import { findReservedName } from '../../engine/identity-guard.js';
import { toAuthorizeRequest } from '../../kubernetes/model/can-i.js';
import { BRIDGE_USER } from '../../kubernetes/model/exemptions.js';
import type { MatchConditions } from '../../kubernetes/model/match-conditions.js';
import { readKubeconfig } from '../../net/kubeconfig.js';
import { parseCertificates } from '../../net/tls-files.js';
import type { Findings } from '../../support/findings.js';

interface Person {
  as: string;
  asGroup: string[];
}

function isExempt(conditions: MatchConditions, person: Person): boolean {
  return conditions.exempts(toAuthorizeRequest('list', 'configmaps', person));
}

async function ownIdentities({ kubernetes }: Config, warn: (warning: string) => void): Promise<Person[]> {
  const { kubeconfig, serviceAccountNamespace } = kubernetes;
  const pem = kubeconfig && (await readKubeconfig(kubeconfig, warn)).tls.cert;
  const subject = pem ? parseCertificates(pem, kubeconfig)[0].toLegacyObject().subject : { CN: BRIDGE_USER, O: [] };
  const base = { as: String(subject.CN), asGroup: [subject.O ?? []].flat() };
  return serviceAccountNamespace
    ? [base, { as: `system:serviceaccount:${serviceAccountNamespace}:controller`, asGroup: [] }]
    : [base];
}

/** Tries every name that the conditions or the entry mention, and that the entry could give out. */
function findExemptLogin(
  conditions: MatchConditions,
  entry: { usernamePrefix?: string; groupPrefix?: string; allowReserved: string[] },
): string | undefined {
  const { usernamePrefix = '', groupPrefix = '', allowReserved } = entry;
  const names = ['system:masters', ...conditions.literals, ...allowReserved].map((name) =>
    name.replace(/(?<=:)$|\*$/, 'any'),
  );
  const possible = (prefix: string): string[] =>
    names.filter((name) => name.startsWith(prefix) && findReservedName([name], allowReserved) === undefined);
  const groups = possible(groupPrefix);
  const group = groups.find(
    (name) => name === 'system:masters' || isExempt(conditions, { as: `${usernamePrefix}any`, asGroup: [name] }),
  );
  if (group !== undefined) return `the group ${group}`;
  return possible(usernamePrefix).find((name) => isExempt(conditions, { as: name, asGroup: groups }));
}

export async function auditExemptions(
  config: Config,
  conditions: MatchConditions,
  failurePolicy: string,
): Promise<Pick<Findings, 'errors' | 'warnings'>> {
  const { file } = conditions;
  const kubeconfigWarnings: string[] = [];
  const notExempt = (await ownIdentities(config, (warning) => kubeconfigWarnings.push(warning))).filter(
    (person) => !person.asGroup.includes('system:masters') && !isExempt(conditions, person),
  );
  // A condition that could not be judged may be the one that exempts them. The report names it instead.
  const errors = (conditions.unjudged.size > 0 ? [] : notExempt).map(
    ({ as }) =>
      `${file}: the bridge's own identity ${as} is not exempt, so a bridge that is not ready could never load its data; add it to the matchConditions`,
  );

  const entries = [
    ...(config.authentication ?? [])
      .filter(({ mode }) => mode === 'enforce')
      .flatMap((entry) => [entry, ...entry.enrich.map((enricher) => ({ ...entry, ...enricher }))]),
    ...config.signing.filter(({ signerName }) => signerName.startsWith('kubernetes.io/kube-apiserver-client')),
  ];
  const warnings = entries.flatMap((entry) => {
    const name = findExemptLogin(conditions, entry);
    return name
      ? [
          `plugin "${entry.plugin}" could log someone in as ${name}, whom no deny binds; give it prefixes, or narrow its allowReserved if that lets the name through`,
        ]
      : [];
  });
  if (failurePolicy !== 'Deny')
    warnings.push(
      `${file}: failurePolicy is ${failurePolicy}, so RBAC decides alone whenever the bridge fails; set it to Deny`,
    );
  return { errors, warnings: [...kubeconfigWarnings, ...warnings] };
}
