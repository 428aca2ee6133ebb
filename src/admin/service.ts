import { randomUUID } from 'node:crypto';
import type { RequestListener } from 'node:http';
import { toBinary, type MessageInitShape } from '@bufbuild/protobuf';
import { Code, ConnectError } from '@connectrpc/connect';
import { connectNodeAdapter } from '@connectrpc/connect-node';
import {
  AdminService,
  type ExplainRequest,
  type StatusResponseSchema,
} from '../../gen/es/kubeauth/admin/v1/admin_pb.js';
import { AuthorizeRequestSchema } from '../../gen/es/kubeauth/plugin/v1/authorizer_pb.js';
import { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import { isReady } from '../runtime/probes.js';
import { MAX_REQUEST_BYTES } from '../wire/methods.js';
import { Histogram } from '../support/metrics.js';
import { packageVersion } from '../support/package-files.js';
import { shadowDisagreements } from '../telemetry/review-recorder.js';
import { explain, type Explanation } from './explain.js';
import type { AdminSource } from './server.js';

function status(source: AdminSource): MessageInitShape<typeof StatusResponseSchema> {
  const disagreements = [...shadowDisagreements.series.values()];
  const plugins = [...source.generation.plugins.values()].map(({ name, client, required, gates }) => {
    const latency = new Histogram();
    for (const gate of gates) latency.add(gate.latency);
    return {
      ...client.status(),
      name,
      required,
      calls: latency.count,
      latencyP50Ms: latency.quantileMs(0.5),
      latencyP99Ms: latency.quantileMs(0.99),
      shadowDisagreements: disagreements.reduce(
        (sum, { labels, data }) => sum + (labels.plugin === name ? data.value : 0),
        0,
      ),
    };
  });
  return { ready: isReady(source), version: packageVersion(), plugins, problems: source.problems };
}

async function answer({ generation }: AdminSource, { question }: ExplainRequest): Promise<Explanation> {
  if (!question.case) throw new ConnectError('set authenticate or authorize', Code.InvalidArgument);
  const requestId = `explain-${randomUUID()}`;
  generation.hold();
  try {
    if (question.case === 'authenticate') {
      const { token, audiences } = question.value;
      return await explain(generation.authentication, { requestId, token, audiences });
    }
    const request = AuthorizeRequest.decode(toBinary(AuthorizeRequestSchema, question.value));
    return await explain(generation.authorization, { ...request, requestId });
  } finally {
    generation.release();
  }
}

export function createAdminHandler(source: AdminSource): RequestListener {
  return connectNodeAdapter({
    readMaxBytes: MAX_REQUEST_BYTES,
    routes: (router) =>
      router.service(AdminService, { status: () => status(source), explain: (request) => answer(source, request) }),
  });
}
