import { expect, test, vi } from 'vitest';
import { rulesJob } from '../../src/plugins/static/rule-file.js';
import { tokensJob } from '../../src/plugins/static/tokens.js';
import { TemporaryError, UserError } from '../../src/support/errors.js';
import { TurnQueue } from '../../src/support/pacer.js';
import { ParseMemo } from '../../src/workers/parse-memo.js';
import { beforeServing, parseOne } from '../../src/workers/parse.js';
import { WorkerProcess } from '../../src/workers/worker-process.js';
import '../support/allow-processes.js';

async function run(worker, job, text, options = {}) {
  const items = [];
  await worker.run(
    job,
    { name: 'f', text },
    { subject: 'f', cost: 0, take: (some) => items.push(...some), ...options },
  );
  return items;
}

test('a file that passes the memory cap is refused with that cause, and the next one loads', async () => {
  const worker = new WorkerProcess(0);
  const huge = `rules: [${'{},'.repeat(2_000_000)}]`;
  await expect(run(worker, rulesJob, huge, { heapMib: 32 })).rejects.toThrow('f: it needs over 32 MiB of memory');
  expect(await run(worker, tokensJob, 't,ann,1')).toHaveLength(1);
});

test('a file of modest size needs a worker only once the bridge is serving', async () => {
  const job = { name: 'unlisted', run: () => ['parsed here'] };
  const parse = (length) => parseOne(job, { name: 'f', text: 'x'.repeat(length) });
  await beforeServing(async () => {
    expect(await parse(100_000)).toBe('parsed here');
    await expect(parse(200_000)).rejects.toThrow('the worker has no job named unlisted');
  });
  await expect(parse(100_000)).rejects.toThrow('the worker has no job named unlisted');
});

test('one item that is too large to take in at once is refused', async () => {
  await expect(run(new WorkerProcess(0), tokensJob, `t,${'u'.repeat(5 << 20)},1`)).rejects.toThrow('over 4 MiB');
});

test('waiting jobs run cheapest first, and a cancelled one not at all', async () => {
  const [worker, cancelled, ended] = [new WorkerProcess(0), new AbortController(), []];
  const all = [[5], [9], [1, cancelled.signal], [2]].map(([cost, signal]) =>
    run(worker, tokensJob, 't,ann,1', { cost, signal }).then(
      () => ended.push(cost),
      () => ended.push('cancelled'),
    ),
  );
  cancelled.abort();
  await Promise.all(all);
  expect(ended).toEqual(['cancelled', 5, 2, 9]);
});

test('each content is parsed once, good or broken, unless the failure was not its fault', async () => {
  const memo = new ParseMemo();
  const parses = async (text, outcome) => {
    const parse = vi.fn(async () => (outcome instanceof Error ? Promise.reject(outcome) : outcome));
    for (let n = 0; n < 3; n++)
      expect(await memo.obtain({ name: 'f', text }, parse).catch(String)).toEqual(
        outcome instanceof Error ? String(outcome) : outcome,
      );
    return parse.mock.calls.length;
  };
  expect(await parses('good', {})).toBe(1);
  expect(await parses('broken', new UserError('f:1: wrong'))).toBe(1);
  expect(await parses('unlucky', new TemporaryError('no worker'))).toBe(3);
});

test('the event loop turns between costly pieces of work, and cheap ones go first', async () => {
  const [queue, order] = [new TurnQueue(10), []];
  const all = [100, 101, 3, 4].map((cost) =>
    queue.wait(cost).then(() => {
      order.push(cost);
      if (cost === 100) void queue.wait(1).then(() => order.push('latecomer'));
    }),
  );
  await Promise.all(all);
  expect(order).toEqual([3, 4, 100, 'latecomer', 101]);
});
