import type { MessageInitShape } from '@bufbuild/protobuf';
import type { ExplainResponseSchema, VerdictSchema } from '../../gen/es/kubeauth/admin/v1/admin_pb.js';
import type { Chain } from '../engine/chain.js';
import type { RoleRequest } from '../engine/responses.js';
import type { Verdict } from '../engine/review.js';
import { disagrees } from '../engine/shadow.js';
import { Cancellation } from '../wire/cancellation.js';

export type Explanation = MessageInitShape<typeof ExplainResponseSchema>;

function toMessage({
  result,
  plugin,
  reason,
  revision,
  cause,
  user,
  durationMs,
}: Verdict): MessageInitShape<typeof VerdictSchema> {
  return {
    result,
    plugin,
    reason,
    revision,
    cause,
    durationMs,
    user: user && { ...user, extra: Object.fromEntries(user.extra) },
  };
}

function effectOf(step: Verdict, final: Verdict, isShadow: boolean): string {
  if (isShadow) return disagrees(step, final) ? 'shadow disagrees' : 'shadow';
  if (step === final) return 'decided';
  return step.result === 'failure' ? 'skipped' : 'passed';
}

/** Runs the real chain, and lines its answers up with the entries. */
export async function explain<Request extends RoleRequest>(
  chain: Chain<Request>,
  request: Request,
): Promise<Explanation> {
  const review = { deadline: Infinity, cancellation: new Cancellation(), fresh: true };
  const [{ verdict, steps }, shadows] = await Promise.all([
    chain.decide(request, review),
    chain.askShadows(request, { ...review, shadow: true }),
  ]);
  return {
    verdict: toMessage(verdict),
    steps: chain.entries.map((entry) => {
      const { plugin, mode } = entry.settings;
      if (!entry.matches(request)) return { plugin, effect: 'not matched' };
      const step = (mode === 'shadow' ? shadows : steps).shift();
      return step
        ? { plugin, effect: effectOf(step, verdict, mode === 'shadow'), verdict: toMessage(step) }
        : { plugin, effect: 'not reached' };
    }),
  };
}
