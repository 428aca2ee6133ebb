/** The worker's side of a job. */
import { messageOf, UserError } from '../support/errors.js';
import type { Job, JobReply, JobRequest } from './job.js';

/** The bridge cannot pause while it takes in a batch, or one item. Both sizes are those of their JSON. */
const BATCH_BYTES = 128 * 1024;
const MAX_ITEM_MIB = 4;

export type JobTable = Readonly<Record<string, () => Promise<Job<unknown, unknown>>>>;

function nextBatch(source: Iterator<unknown>): JobReply<unknown> {
  const items: unknown[] = [];
  for (let bytes = 0; bytes < BATCH_BYTES;) {
    const next = source.next();
    if (next.done) return { kind: 'items', items, isLast: true };
    const { length } = JSON.stringify(next.value);
    if (length > MAX_ITEM_MIB * 2 ** 20)
      return { kind: 'too costly', message: `one part of it has over ${MAX_ITEM_MIB} MiB of values` };
    items.push(next.value);
    bytes += length;
  }
  return { kind: 'items', items, isLast: false };
}

/** Answers the parent process, one job at a time, until that goes away. */
export function serveJobs(jobs: JobTable): void {
  let source: Iterator<unknown> = [].values();
  const answer = async (request: JobRequest): Promise<JobReply<unknown>> => {
    try {
      if (request !== 'next') {
        const job = await jobs[request.job]?.();
        if (!job) throw new Error(`the worker has no job named ${request.job}`);
        source = (await job.run(request.input))[Symbol.iterator]();
      }
      return nextBatch(source);
    } catch (error) {
      return { kind: error instanceof UserError ? 'refused' : 'failed', message: messageOf(error) };
    }
  };
  process.on('message', (request: JobRequest) => void answer(request).then((reply) => process.send?.(reply)));
  // A signal to the whole process group is meant for the bridge, which may still need its worker while it drains.
  for (const signal of ['SIGHUP', 'SIGINT', 'SIGTERM']) process.on(signal, () => undefined);
}
