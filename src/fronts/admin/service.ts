import { randomUUID } from 'node:crypto';
import type { RequestListener } from 'node:http';
import { hostname } from 'node:os';
import { create, type MessageInitShape, toBinary, toJsonString } from '@bufbuild/protobuf';
import { Code, ConnectError } from '@connectrpc/connect';
import { connectNodeAdapter } from '@connectrpc/connect-node';
import {
  AdminService,
  type ExplainRequest,
  type ExplainResponseSchema,
  StatusResponseSchema,
  type VerdictSchema,
} from '../../../gen/es/kubeauth/admin/v1/admin_pb.js';
import { AuthorizeRequestSchema } from '../../../gen/es/kubeauth/plugin/v1/authorizer_pb.js';
import { AuthorizeRequest } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import { causeOf, type Decision, type Enrichment, enrichmentsOf, userOf, type Verdict } from '../../engine/decision.js';
import { createContext } from '../../review/context.js';
import { Histogram } from '../../support/metrics.js';
import { packageVersion } from '../../support/package-files.js';
import { countDisagreements } from '../../telemetry/decision-recorder.js';
import { MAX_REQUEST_BYTES } from '../../wire/methods.js';
import type { AdminSource } from './source.js';

type Explanation = MessageInitShape<typeof ExplainResponseSchema>;

function toMessage(verdict: Verdict | Enrichment): MessageInitShape<typeof VerdictSchema> {
  const { result, plugin, reason, revision, durationMs } = verdict;
  const user = userOf(verdict);
  return {
    result,
    plugin,
    reason,
    revision,
    durationMs,
    cause: causeOf(verdict),
    user: user && { ...user, extra: Object.fromEntries(user.extra) },
  };
}

/** A decision as `explain` shows it, once its shadow entries have answered too. */
export async function toExplanation({ verdict, steps, shadows }: Decision): Promise<Explanation> {
  await shadows;
  return {
    verdict: toMessage(verdict),
    steps: steps.flatMap(({ plugin, effect, verdict: said }) => [
      { plugin, effect, verdict: said && toMessage(said) },
      ...enrichmentsOf(said).map((added) => ({
        plugin: added.plugin,
        effect: `enriches ${plugin}`,
        verdict: toMessage(added),
      })),
    ]),
  };
}

async function status(source: AdminSource): Promise<MessageInitShape<typeof StatusResponseSchema>> {
  const outages = await source.findOutages();
  const plugins = source.engine.plugins.all.map(({ name, client, required, callers }) => {
    const latency = new Histogram();
    // The enforcing and the shadow caller of a role record into the same series.
    for (const series of new Set(callers.map(({ metrics }) => metrics.latency))) latency.add(series);
    return {
      ...client.status(),
      name,
      required,
      calls: latency.count,
      latencyP50Ms: latency.quantileMs(0.5),
      latencyP99Ms: latency.quantileMs(0.99),
      shadowDisagreements: countDisagreements(name),
    };
  });
  return {
    ready: source.ready && outages.length === 0,
    serving: source.servingObstacle === undefined && outages.length === 0,
    replica: hostname(),
    sections: source.sections,
    version: packageVersion(),
    plugins,
    problems: source.problems,
    warnings: source.warnings,
    faults: [...outages, ...source.faults],
    policyHash: source.policyHash,
    lastReviewTime: source.lastReview && new Date(source.lastReview.at).toISOString(),
    clientCertificate: source.lastReview?.certificate,
  };
}

export async function statusToJson(source: AdminSource): Promise<string> {
  return toJsonString(StatusResponseSchema, create(StatusResponseSchema, await status(source)), {
    alwaysEmitImplicit: true,
  });
}

async function answer({ engine }: AdminSource, { question }: ExplainRequest): Promise<Explanation> {
  if (!question.case) throw new ConnectError('set authenticate or authorize', Code.InvalidArgument);
  const context = createContext({ purpose: 'explain', id: `explain-${randomUUID()}` });
  if (question.case === 'authenticate') {
    const { token, audiences } = question.value;
    return toExplanation(await engine.authenticate({ requestId: context.id, token, audiences }, context));
  }
  const request = AuthorizeRequest.decode(toBinary(AuthorizeRequestSchema, question.value));
  return toExplanation(await engine.authorize({ ...request, requestId: context.id }, context));
}

export function createAdminHandler(source: AdminSource): RequestListener {
  return connectNodeAdapter({
    readMaxBytes: MAX_REQUEST_BYTES,
    routes: (router) =>
      router.service(AdminService, { status: () => status(source), explain: (request) => answer(source, request) }),
  });
}
