import { dirname } from 'node:path';
import { MASTERS, type Question } from '../../kubernetes/model/cluster-request.js';
import { readExemptions } from '../../kubernetes/model/exemptions.js';
import { compileConditions, type MatchConditions } from '../../kubernetes/model/match-conditions.js';
import { fitsAny } from '../../kubernetes/model/request-set.js';
import { reachesTarget } from '../../kubernetes/model/target-set.js';
import {
  type ApiserverFile,
  apiserverFileBeside,
  exemptionsIn,
  judgeConditions,
  readApiserverFile,
  readOptionalApiserverFile,
} from '../../setup/apiserver-file.js';
import { readSettings } from '../../setup/settings.js';
import type { Bypass, FrontCheck, FrontModel, FrontOptions, Reach } from '../front.js';
import { checkTls } from '../tls-check.js';
import { auditExemptions } from './exemption-audit.js';
import { checkLink, checkVersion } from './link-check.js';
import { readReach } from './reach.js';
import { WEBHOOK_RULE } from './rule.js';

/** Before this version the apiserver does not show selectors to authorizers. */
const FIRST_WITH_SELECTORS = 32;

/** The webhook with the apiserver in front of it, which keeps some questions away. */
export class WebhookModel implements FrontModel {
  readonly name = 'webhook';
  readonly questionsFor = WEBHOOK_RULE.questionsFor;
  readonly addUp = WEBHOOK_RULE.addUp;
  readonly canGrant = true;
  readonly needsChain = true;
  readonly hearsInnerChecks = true;
  readonly bindsImpersonators = false;
  readonly readsFilesInPlace = true;
  readonly unboundNamespaces: readonly string[];
  readonly unjudged: Iterable<string>;
  readonly reach: Reach;
  private readonly conditions: MatchConditions;

  private constructor(
    private readonly configFile: string,
    /** Undefined if there is none, in which case the exemptions are taken to be those that `init` writes. */
    private readonly apiserverFile: ApiserverFile | undefined,
    readonly kubernetesMinor: number | undefined,
  ) {
    const exemptions = exemptionsIn(apiserverFile);
    this.conditions = compileConditions(apiserverFile?.file ?? "init's default", exemptions);
    this.unboundNamespaces = readExemptions(exemptions).exempt.namespaces;
    this.unjudged = this.conditions.unjudged;
    this.reach = readReach(exemptions, apiserverFile);
  }

  static async load({ config, authorizationConfig: given, kubernetesVersion }: FrontOptions): Promise<WebhookModel> {
    const file = await (given ? readApiserverFile(given) : readOptionalApiserverFile(apiserverFileBeside(config)));
    const settings = await readSettings(dirname(file?.file ?? config));
    return new WebhookModel(config, file, kubernetesVersion ?? settings?.kubernetesMinor);
  }

  get selectorDoubt(): string | undefined {
    const minor = this.kubernetesMinor;
    if (minor !== undefined && minor >= FIRST_WITH_SELECTORS) return undefined;
    return `which Kubernetes sends only from 1.${FIRST_WITH_SELECTORS}, and init was given ${minor === undefined ? 'no --kubernetes-version' : `1.${minor}`}`;
  }

  findBypass(question: Question): Bypass | undefined {
    if (question.user.groups.includes(MASTERS)) return MASTERS;
    if (this.conditions.exempts(question)) return 'exempt';
    const narrowedTo = this.apiserverFile?.narrowedTo;
    return narrowedTo && !fitsAny(narrowedTo, question, reachesTarget) ? 'narrowed out' : undefined;
  }

  asSent(question: Question): Question {
    const { resource } = question;
    if (!resource || (this.kubernetesMinor ?? Infinity) >= FIRST_WITH_SELECTORS) return question;
    return { ...question, resource: { ...resource, labelSelector: [], fieldSelector: [] } };
  }

  isOwnAccount(): boolean {
    return false;
  }

  isGoneRoundBy(): boolean {
    return false;
  }

  describeGaps(log: 'audit' | 'decision'): string[] {
    if (!this.apiserverFile) {
      return [
        'there is no authorization-config.yaml beside the configuration, so the exemptions are taken to be those that init writes',
      ];
    }
    const lacksRequests = log === 'decision' && this.apiserverFile.narrowedTo;
    return lacksRequests
      ? ['a decision log lacks the requests that --narrow kept from the bridge; an audit log has them']
      : [];
  }

  async check(check: FrontCheck): Promise<void> {
    const { config, offline, findings } = check;
    const { configFile, apiserverFile } = this;
    const { server, authorization } = config;
    if (apiserverFile) await this.checkConditions(apiserverFile, check);
    else if (authorization)
      findings[offline ? 'leftOut' : 'warnings'].push('exemptions were not checked; pass --authorization-config');
    if (offline || !server) return;
    const pem = await checkTls({ ...server.tls, ca: server.tls.clientCA }, findings).catch(findings.collect);
    if (pem) await checkLink({ configFile, server, pem, apiserverFile }, findings);
  }

  private async checkConditions(file: ApiserverFile, { config, offline, findings }: FrontCheck): Promise<void> {
    checkVersion(file, this.kubernetesMinor, findings);
    const { problems, warnings } = judgeConditions(file, config.authorization);
    const kubernetes = offline ? { ...config.kubernetes, kubeconfig: undefined } : config.kubernetes;
    const audit = await auditExemptions({ ...config, kubernetes }, this.conditions, file.webhook.failurePolicy).catch(
      findings.collect,
    );
    findings.errors.push(...problems, ...(audit?.errors ?? []));
    findings.warnings.push(...warnings, ...(audit?.warnings ?? []));
  }
}
