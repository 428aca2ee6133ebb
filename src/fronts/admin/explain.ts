import type { MessageInitShape } from '@bufbuild/protobuf';
import type { ExplainResponseSchema, VerdictSchema } from '../../../gen/es/kubeauth/admin/v1/admin_pb.js';
import { causeOf, enrichmentsOf, userOf, type Decision, type Enrichment, type Verdict } from '../../engine/decision.js';

export type Explanation = MessageInitShape<typeof ExplainResponseSchema>;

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
