/** Whom `explain` asks: a running bridge, an engine of its own, or nobody where RBAC alone decides. */
import { create, fromBinary } from '@bufbuild/protobuf';
import { type ExplainResponse, ExplainResponseSchema } from '../../gen/es/kubeauth/admin/v1/admin_pb.js';
import { AuthorizeRequestSchema } from '../../gen/es/kubeauth/plugin/v1/authorizer_pb.js';
import { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { ClusterModel } from '../analysis/cluster/cluster-model.js';
import { describeGivenObjects, withObjectsOf } from '../analysis/cluster/given-objects.js';
import { Clock, keepAuthorizers, type PolicyOptions, startReadyEngine } from '../analysis/simulation.js';
import { loadConfig } from '../config/load.js';
import { peekYaml } from '../files/peek-yaml.js';
import { readText } from '../files/read.js';
import { callAdmin } from '../fronts/admin/client.js';
import { toExplanation } from '../fronts/admin/service.js';
import { FRONTS, loadFronts, NO_FRONT } from '../fronts/catalog.js';
import type { FrontModel } from '../fronts/front.js';
import { createContext, type ReviewContext } from '../review/context.js';

export interface ExplainerOptions extends PolicyOptions {
  offline?: boolean;
  socket?: string;
  tokenFile?: string;
}

type Configured = ExplainerOptions & { config: string };

export interface Explainer {
  /** What its answers assume. */
  notes?: string[];
  loadFront(): Promise<FrontModel>;
  authorize(request: AuthorizeRequest): Promise<ExplainResponse>;
  authenticate(token: string, audiences: string[]): Promise<ExplainResponse>;
  close(): void;
}

const answer = (result: string): Promise<ExplainResponse> =>
  Promise.resolve(create(ExplainResponseSchema, { verdict: { result } }));

const NO_BRIDGE: Explainer = {
  loadFront: () => Promise.resolve(NO_FRONT),
  authorize: () => answer('no_opinion'),
  authenticate: () => answer('abstain'),
  close: () => undefined,
};

/** The bridge may be running on an earlier version of a file that is broken now, so this reads as little of it as it can. */
async function loadFront(options: Configured): Promise<FrontModel> {
  const config = await readText(options.config);
  const has = (section: string): boolean => peekYaml(config, [section, 'tls', 'cert']) !== undefined;
  const isLegible = FRONTS.some(({ section }) => has(section));
  const [front] = await loadFronts((section) => !isLegible || has(section), options);
  return front;
}

/** The proxy asks for its own audiences, so without them a token could log in here and be refused there. */
export async function findAudiences({ config: file }: ExplainerOptions): Promise<string[]> {
  const config = file === undefined ? '' : await readText(file);
  const audiences: string[] = [];
  if (peekYaml(config, ['server', 'tls', 'cert']) !== undefined) return audiences;
  for (;;) {
    const audience = peekYaml(config, ['proxy', 'audiences', audiences.length]);
    if (typeof audience !== 'string') return audiences;
    audiences.push(audience);
  }
}

function askRunningBridge(options: Configured): Explainer {
  return {
    loadFront: () => loadFront(options),
    authorize(request) {
      const value = fromBinary(AuthorizeRequestSchema, AuthorizeRequest.encode(request).finish());
      return callAdmin(options, (admin) => admin.explain({ question: { case: 'authorize', value } }));
    },
    authenticate: (token, audiences) =>
      callAdmin(options, (admin) => admin.explain({ question: { case: 'authenticate', value: { token, audiences } } })),
    close: () => undefined,
  };
}

/** The logins are started only for a token, so that a question about access needs none of their keys. */
async function startOwnEngine(options: Configured, cluster: ClusterModel | undefined): Promise<Explainer> {
  const config = await loadConfig(options.config);
  const clock = new Clock();
  clock.at = options.at;
  const needed = options.tokenFile ? config : keepAuthorizers(config, config.authorization);
  const engine = await startReadyEngine(await withObjectsOf(cluster, needed), clock);
  const requestId = 'explain';
  const context = (): ReviewContext => createContext({ purpose: 'explain', id: requestId });
  return {
    notes: describeGivenObjects(engine.config),
    loadFront: () => loadFront(options),
    async authorize(request) {
      const decision = await engine.authorize({ ...request, requestId }, context());
      return create(ExplainResponseSchema, await toExplanation(decision));
    },
    async authenticate(token, audiences) {
      const decision = await engine.authenticate({ requestId, token, audiences }, context());
      return create(ExplainResponseSchema, await toExplanation(decision));
    },
    close: () => engine.close(),
  };
}

export async function openExplainer(
  { config, ...options }: ExplainerOptions,
  cluster: ClusterModel | undefined,
): Promise<Explainer> {
  if (config === undefined) return NO_BRIDGE;
  return options.offline ? startOwnEngine({ ...options, config }, cluster) : askRunningBridge({ ...options, config });
}
