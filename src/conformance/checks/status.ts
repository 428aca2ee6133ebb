import { setTimeout } from 'node:timers/promises';
import { status as Status } from '@grpc/grpc-js';
import { waitUntil } from '../../support/retry.js';
import { BatchStream } from '../batch-stream.js';
import { type Check, demand, type PluginUnderTest, Skip } from '../check.js';
import type { Connection } from '../connection.js';
import { Inbox } from '../inbox.js';
import { describeSchema, healthSchema, watchSchema } from '../messages.js';

const SERVING = 1;
const MAX_LABEL_BYTES = 128;
const WATCH_WAIT_MS = 300;

function isAbsent(code: Status | undefined): boolean {
  return code === Status.UNIMPLEMENTED;
}

async function withWatch(
  { connection }: PluginUnderTest,
  judge: (inbox: Inbox<{ revision: string }>) => Promise<void>,
): Promise<void> {
  const { path, requestSerialize, responseDeserialize } = connection.method('PluginService', 'Watch');
  const stream = connection.client.makeServerStreamRequest(
    path,
    requestSerialize,
    (bytes) => watchSchema.parse(responseDeserialize(bytes)),
    {},
  );
  const inbox = new Inbox(stream, connection.timeoutMs);
  try {
    await inbox.until(() => inbox.messages.length > 0);
    if (isAbsent(inbox.status?.code)) throw new Skip('the plugin has no Watch');
    await judge(inbox);
  } finally {
    inbox.close();
  }
}

export function describe(
  connection: Connection,
): ReturnType<typeof connection.unary<ReturnType<typeof describeSchema.parse>>> {
  return connection.unary('PluginService', 'Describe', {}, describeSchema);
}

export const statusChecks: Check[] = [
  {
    id: 'health.serving',
    rule: 'plugin.proto: Health/Check with the empty service name says when the plugin is ready',
    advice: 'Set the status of the service "" to SERVING once the plugin can decide.',
    async run({ connection }) {
      let lastAnswer: unknown;
      const isServing = async (): Promise<boolean> => {
        const answer = await connection.unary('grpc.health.v1.Health', 'Check', {}, healthSchema);
        if (isAbsent(answer.failure?.code) || answer.failure?.code === Status.NOT_FOUND.valueOf())
          throw new Skip('the plugin has no Health, so it is ready once connected');
        lastAnswer = answer;
        return answer.response?.status === SERVING;
      };
      demand(
        await waitUntil(isServing, connection.timeoutMs),
        `Health/Check, for ${connection.timeoutMs} ms`,
        lastAnswer,
      );
    },
  },
  {
    id: 'describe.stable',
    rule: 'plugin.proto: Describe never changes, and its name and version have at most 128 bytes',
    advice: 'Return one short, constant answer.',
    async run({ connection }) {
      const first = await describe(connection);
      const second = await describe(connection);
      if (isAbsent(first.failure?.code)) throw new Skip('the plugin has no Describe');
      const fits =
        first.response &&
        [first.response.name, first.response.version].every((text) => Buffer.byteLength(text) <= MAX_LABEL_BYTES);
      demand(fits && JSON.stringify(first) === JSON.stringify(second), 'Describe, twice', [first, second]);
    },
  },
  {
    id: 'describe.capabilities',
    rule: 'plugin.proto: a stream that Describe offers is served, beside its unary call',
    advice: 'Offer only the streams that you implement.',
    async run({ connection, capabilities, roles, samples }) {
      if (!capabilities?.authenticateStream && !capabilities?.authorizeStream)
        throw new Skip('Describe offers no stream');
      for (const role of ['authenticate', 'authorize'] as const) {
        if (!capabilities[`${role}Stream`]) continue;
        const stream = new BatchStream(connection, role);
        await stream.answered(stream.send([samples[role][0]]));
        const served = roles.includes(role) && !isAbsent(stream.inbox.status?.code);
        stream.inbox.close();
        demand(served, `a call to ${role}, unary and on the stream`, 'UNIMPLEMENTED');
      }
    },
  },
  {
    id: 'watch.initial',
    rule: 'plugin.proto: Watch sends the state at once, with a revision of at most 128 bytes',
    advice: 'Send the current revision as soon as Watch is called, not only on a change.',
    run: (subject) =>
      withWatch(subject, ({ messages: [first], state }) =>
        Promise.resolve(
          demand(
            first && Buffer.byteLength(first.revision) <= MAX_LABEL_BYTES,
            'Watch',
            first ?? `no message; ${state}`,
          ),
        ),
      ),
  },
  {
    id: 'watch.stays-open',
    rule: 'plugin.proto: Watch stays open until the plugin shuts down',
    advice: 'After the first message, wait for changes instead of returning.',
    run: (subject) =>
      withWatch(subject, async (inbox) => {
        await setTimeout(WATCH_WAIT_MS);
        demand(!inbox.status, 'Watch', inbox.state);
      }),
  },
  {
    id: 'watch.revision',
    isWarning: true,
    rule: 'plugin.proto: a verdict is cached only if it has the revision that Watch announced',
    advice: 'Put the same revision in every response and in Watch.',
    run: (subject) =>
      withWatch(subject, async (inbox) => {
        for (const role of subject.roles.filter((each) => each !== 'sign')) {
          for (const request of subject.samples[role]) {
            const { revision, cacheFor } = (await subject.connection.ask(role, request)).response ?? {};
            if (!revision && !cacheFor?.seconds && !cacheFor?.nanos) continue;
            const isAnnounced = (): boolean => inbox.messages.some((message) => message.revision === revision);
            // The data may have changed just now, with the Watch message still on its way.
            await waitUntil(isAnnounced, WATCH_WAIT_MS);
            demand(isAnnounced(), request, { revision, watch: inbox.messages.at(-1)?.revision });
          }
        }
      }),
  },
];
