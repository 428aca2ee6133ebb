import type { ClientDuplexStream } from '@grpc/grpc-js';
import type { Connection } from './connection.js';
import { Inbox } from './inbox.js';
import { resultsSchema, ROLES, toAnswer, type Answer, type Role } from './messages.js';

/** A batched stream that keeps every result, repeats and strays included. */
export class BatchStream {
  readonly answers = new Map<number, Answer[]>();
  readonly inbox: Inbox<unknown>;
  private readonly stream: ClientDuplexStream<object, unknown>;
  /** Above 2^32, so that a plugin which narrows ids shows. */
  private lastId = 2 ** 40;

  constructor(
    private readonly connection: Connection,
    role: Role,
  ) {
    const { path, requestSerialize, responseDeserialize } = connection.method(
      ROLES[role].service,
      `${ROLES[role].method}Stream`,
    );
    this.stream = connection.client.makeBidiStreamRequest(path, requestSerialize, (bytes) => {
      for (const { id, response, failure } of resultsSchema.parse(responseDeserialize(bytes)).results) {
        this.answers.set(id, [
          ...(this.answers.get(id) ?? []),
          toAnswer(role, response ?? undefined, failure ?? undefined),
        ]);
      }
      return {};
    });
    this.inbox = new Inbox(this.stream, connection.timeoutMs);
  }

  /** Sends one batch, and returns the ids of its calls. `cancel` chooses the ids to cancel in the same message. */
  send(requests: readonly (object | undefined)[], cancel: (ids: number[]) => number[] = () => []): number[] {
    const calls = requests.map((request) => ({
      header: { id: ++this.lastId, timeoutMs: 10 * this.connection.timeoutMs },
      request,
    }));
    const ids = calls.map(({ header }) => header.id);
    this.stream.write({ calls, cancelIds: cancel(ids) });
    return ids;
  }

  answered(ids: readonly number[]): Promise<boolean> {
    return this.inbox.until(() => ids.every((id) => this.answers.has(id)));
  }

  /** Closes our side, and says whether the plugin then ended the stream. */
  finish(): Promise<boolean> {
    this.stream.end();
    return this.inbox.until(() => this.inbox.status !== undefined);
  }
}
