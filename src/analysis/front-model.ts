/** What surrounds the chain in a real cluster: who never reaches it, and what happens after it. */
import { dirname } from 'node:path';
import type { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import { matchConditions, readExemptions } from '../kubernetes/model/exemptions.js';
import { compileConditions, type MatchConditions } from '../kubernetes/model/match-conditions.js';
import { fitsAny } from '../kubernetes/model/request-set.js';
import { reachesTarget } from '../kubernetes/model/target-set.js';
import {
  apiserverFileBeside,
  readApiserverFile,
  readOptionalApiserverFile,
  type ApiserverFile,
} from '../setup/apiserver-file.js';
import { readSettings } from '../setup/settings.js';
import { UserError } from '../support/errors.js';

export const MASTERS = 'system:masters';
/** Before this version the apiserver does not show selectors to authorizers. */
export const FIRST_WITH_SELECTORS = 32;

export interface FrontOptions {
  config: string;
  authorizationConfig?: string | undefined;
  /** Needed only for a configuration that has both. */
  front?: 'webhook' | 'proxy' | undefined;
}

export class FrontModel {
  /** Undefined behind the proxy, which exempts nobody. */
  readonly conditions: MatchConditions | undefined;
  /** The namespaces whose service accounts are exempt. */
  readonly exemptNamespaces: readonly string[];

  private constructor(
    readonly name: 'webhook' | 'proxy',
    /** Undefined if there is none, in which case the webhook is taken to have the exemptions that `init` writes. */
    readonly apiserverFile: ApiserverFile | undefined,
    readonly kubernetesMinor: number | undefined,
  ) {
    const exemptions = matchConditions({ namespaces: [], users: [] });
    const file = apiserverFile ?? { file: "init's default", webhook: { failurePolicy: 'Deny' }, exemptions };
    this.conditions = name === 'webhook' ? compileConditions(file.file, file.exemptions) : undefined;
    this.exemptNamespaces = readExemptions(file.exemptions).exempt.namespaces;
  }

  static async load(
    { server, proxy }: { server?: unknown; proxy?: unknown },
    options: FrontOptions,
  ): Promise<FrontModel> {
    const name = options.front ?? (server ? 'webhook' : 'proxy');
    if (!(name === 'webhook' ? server : proxy))
      throw new UserError(`${options.config}: does not configure the ${name}; leave --front out`);
    if (name === 'proxy') return new FrontModel(name, undefined, undefined);
    const { authorizationConfig: given } = options;
    const file = await (given
      ? readApiserverFile(given)
      : readOptionalApiserverFile(apiserverFileBeside(options.config)));
    return new FrontModel(name, file, (await readSettings(dirname(file?.file ?? options.config)))?.kubernetesMinor);
  }

  get sendsSelectors(): boolean {
    return (this.kubernetesMinor ?? FIRST_WITH_SELECTORS) >= FIRST_WITH_SELECTORS;
  }

  /** Why the request never reaches the chain, if it does not. */
  findBypass(request: AuthorizeRequest): 'system:masters' | 'exempt' | 'narrowed out' | undefined {
    if (!this.conditions) return undefined;
    if (request.user?.groups.includes(MASTERS)) return MASTERS;
    if (this.conditions.exempts(request)) return 'exempt';
    const narrowedTo = this.apiserverFile?.narrowedTo;
    return narrowedTo && !fitsAny(narrowedTo, request, reachesTarget) ? 'narrowed out' : undefined;
  }

  /** What the chain is told of a request. */
  asSent(request: AuthorizeRequest): AuthorizeRequest {
    const { resource } = request;
    return resource && !this.sendsSelectors
      ? { ...request, resource: { ...resource, labelSelector: [], fieldSelector: [] } }
      : request;
  }
}
