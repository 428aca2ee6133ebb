import { BatchStream } from '../batch-stream.js';
import { demand, gist, Skip, verdictOf, type Check, type PluginUnderTest } from '../check.js';

export type StreamRole = 'authenticate' | 'enrich' | 'authorize';
type StreamCheck = Omit<Check, 'run'> & {
  run(stream: BatchStream, samples: [object, ...object[]], subject: PluginUnderTest): Promise<void>;
};

const LARGE_BATCH = 2000;

async function demandAnswers(stream: BatchStream, ids: readonly number[], sent: string): Promise<void> {
  const answered = await stream.answered(ids);
  demand(
    answered,
    sent,
    `results for ${ids.filter((id) => stream.answers.has(id)).length} of ${ids.length} ids; ${stream.inbox.state}`,
  );
}

function checksFor(role: StreamRole): StreamCheck[] {
  return [
    {
      id: 'agrees',
      rule: 'stream.proto: a call gets the verdict that the unary call would give it',
      advice: 'Serve both from one function, or stop offering the stream in Describe.',
      async run(stream, samples, subject) {
        const ids = stream.send(samples);
        await demandAnswers(stream, ids, `a batch of ${ids.length} calls`);
        for (const [index, request] of samples.entries()) {
          const [streamed] = stream.answers.get(ids[index] ?? 0) ?? [];
          const unary = await verdictOf(subject, role, request);
          demand(streamed && gist(streamed) === gist(unary), request, { streamed, unary });
        }
      },
    },
    {
      id: 'once',
      rule: 'stream.proto: each call gets exactly one result',
      advice: "Send one result for each call in every batch, with its header's 64-bit id.",
      async run(stream, samples) {
        const ids = [samples, [], [samples[0]], [...samples, ...samples]].flatMap((batch) => stream.send(batch));
        await demandAnswers(stream, ids, 'four batches, one of them empty');
        await stream.finish();
        for (const [id, answers] of stream.answers)
          demand(
            ids.includes(id) && answers.length === 1,
            `calls ${ids.join()}`,
            `${answers.length} results for id ${id}`,
          );
      },
    },
    {
      id: 'cancel',
      rule: 'stream.proto: a cancelled call gets at most one result, and an unknown id in cancel_ids is ignored',
      advice: 'Send nothing more for a cancelled id. Ignoring cancel_ids altogether is allowed.',
      async run(stream, [request]) {
        const [cancelled = 0] = stream.send([request], (ids) => [...ids, 7]);
        await demandAnswers(
          stream,
          stream.send([request]),
          'a cancelled call, the cancellation of an unknown id, then another call',
        );
        await stream.finish();
        const counts = {
          cancelled: stream.answers.get(cancelled)?.length ?? 0,
          unknown: stream.answers.get(7)?.length ?? 0,
        };
        demand(
          counts.cancelled <= 1 && counts.unknown === 0,
          'a cancelled call, and the cancellation of an unknown id',
          { results: counts },
        );
      },
    },
    {
      id: 'failed-call',
      rule: 'stream.proto: a failed call neither holds up another nor ends the stream, and never grants',
      advice: "Catch each call's error, and send it as that call's failure.",
      async run(stream, [request]) {
        const ids = stream.send([undefined, request]);
        await demandAnswers(stream, ids, 'a call with no request, beside an ordinary one');
        const [answer] = stream.answers.get(ids[0] ?? 0) ?? [];
        demand(answer?.result !== 'allow' && answer?.result !== 'authenticated', 'a call with no request', answer);
        await demandAnswers(stream, stream.send([request]), 'an ordinary call after a failed one');
      },
    },
    {
      id: 'half-close',
      rule: 'stream.proto: when the bridge closes its side, the plugin answers the open calls and ends the stream',
      advice: 'At the end of the input, wait for the open calls, then return.',
      async run(stream, samples) {
        const ids = stream.send(samples);
        demand(await stream.finish(), 'a batch, then the end of the input', stream.inbox.state);
        await demandAnswers(stream, ids, 'a batch, then the end of the input');
      },
    },
    {
      id: 'large-batch',
      rule: 'stream.proto: a batch may hold many calls, and no message is over 1 MiB',
      advice: 'Split results over several messages.',
      async run(stream, [request]) {
        await demandAnswers(
          stream,
          stream.send(new Array<object>(LARGE_BATCH).fill(request)),
          `a batch of ${LARGE_BATCH} calls`,
        );
      },
    },
  ];
}

export function streamChecks(role: StreamRole): Check[] {
  return checksFor(role).map((check) => ({
    ...check,
    id: `stream.${check.id}`,
    async run(subject) {
      if (!subject.capabilities?.[`${role}Stream`]) throw new Skip('Describe does not offer the stream');
      const stream = new BatchStream(subject.connection, role);
      await check.run(stream, subject.samples[role], subject).finally(() => stream.inbox.close());
    },
  }));
}
