/** What the bridge and its worker process agree on. */

/** Work that can run in a worker. List each job in runtime/worker-main.ts. */
export interface Job<Input, Item> {
  name: string;
  /** It changes nothing, and its input and items are plain data. It throws a UserError for a user's mistake. */
  run(input: Input): Iterable<Item> | Promise<Iterable<Item>>;
}

/** Starts a job, or asks for more of its items. */
export type JobRequest = { job: string; input: unknown } | 'next';

export type JobReply<Item> =
  | { kind: 'items'; items: Item[]; isLast: boolean }
  /** The same input would be refused again. */
  | { kind: 'refused'; message: string }
  /** The input needs more memory or time than a worker has. The message names no file. */
  | { kind: 'too costly'; message: string }
  | { kind: 'failed'; message: string };
