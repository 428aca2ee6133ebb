/** The rules that hold for the unary call of every role. */
import { demand, gist, verdictOf, type Check, type PluginUnderTest } from '../check.js';
import type { Answer, Role } from '../messages.js';

/** Field 1000 as a string, and field 1001 as a number. */
const UNKNOWN_FIELDS = Buffer.from([0xc2, 0x3e, 0x01, 0x78, 0xc8, 0x3e, 0x01]);
const MAX_REVISION_BYTES = 128;
const ROLE_FILES = {
  authenticate: 'authenticator.proto',
  enrich: 'enricher.proto',
  authorize: 'authorizer.proto',
  sign: 'signer.proto',
};

async function demandSame(
  subject: PluginUnderTest,
  role: Role,
  change: string,
  repeat: (request: object) => Promise<Answer[]>,
): Promise<void> {
  const plain: Answer[] = [];
  for (const request of subject.samples[role]) plain.push(await verdictOf(subject, role, request));
  const repeats = await Promise.all(subject.samples[role].map(repeat));
  plain.forEach((expected, index) => {
    const other = repeats[index]?.find((answer) => gist(answer) !== gist(expected));
    demand(!other, subject.samples[role][index], { [change]: other, otherwise: gist(expected) });
  });
}

export function callChecks(role: Role): Check[] {
  const ask = async ({ connection }: PluginUnderTest, ...args: [object, { append: Buffer }?]): Promise<Answer[]> => [
    await connection.ask(role, ...args),
  ];
  return [
    {
      id: 'unknown-fields',
      rule: 'plugin.proto: fields that a plugin does not know are ignored',
      advice: 'Do not refuse a message for its unknown fields; later bridges will send some.',
      run: (subject) =>
        demandSame(subject, role, 'with unknown fields', (request) =>
          ask(subject, request, { append: UNKNOWN_FIELDS }),
        ),
    },
    {
      id: 'request-id',
      rule: `${ROLE_FILES[role]}: request_id only matches logs, and may be absent`,
      advice: 'Use request_id for logging alone.',
      run: (subject) =>
        demandSame(subject, role, 'with no request_id', (request) => ask(subject, { ...request, requestId: '' })),
    },
    {
      id: 'concurrent',
      rule: 'plugin.proto: calls arrive concurrently and may be repeated',
      advice: "Keep each call's state to itself, and do not limit the server to one call at a time.",
      run(subject) {
        const copies = role === 'sign' ? 4 : Math.ceil(64 / subject.samples[role].length);
        return demandSame(subject, role, 'among other calls', (request) =>
          Promise.all(Array.from({ length: copies }, () => subject.connection.ask(role, request))),
        );
      },
    },
    {
      id: 'cancellation',
      rule: 'plugin.proto: a plugin goes on serving after calls that are cancelled or past their deadline',
      advice: 'Handle a reply to a caller that has left, and release what the call held.',
      async run(subject) {
        const [request] = subject.samples[role];
        for (let round = 0; round < 8; round++) {
          await subject.connection.ask(role, request, { timeoutMs: 2 + round });
          await subject.connection.ask(role, request, { onStart: (call) => setTimeout(() => call.cancel(), round) });
        }
        await verdictOf(subject, role, request);
      },
    },
    {
      id: 'response-limits',
      rule: 'plugin.proto: a response has at most 1,000,000 bytes, a revision 128, and cache_for is not negative',
      advice: 'Shorten the response or the revision, and leave cache_for out rather than make it negative.',
      async run(subject) {
        for (const request of subject.samples[role]) {
          const { response } = await verdictOf(subject, role, request);
          const { seconds = 0, nanos = 0 } = response?.cacheFor ?? {};
          const fits =
            Buffer.byteLength(response?.revision ?? '') <= MAX_REVISION_BYTES &&
            Buffer.byteLength(JSON.stringify(response)) <= 1_000_000;
          demand(fits && seconds >= 0 && nanos >= 0, request, response);
        }
      },
    },
  ];
}

/** A check that each of some requests gets a verdict. */
export function shapeCheck(role: Role, check: Omit<Check, 'run'>, requests: () => object[]): Check {
  return {
    ...check,
    async run(subject) {
      for (const request of requests()) await verdictOf(subject, role, request);
    },
  };
}
