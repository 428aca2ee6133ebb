import { expect, test } from 'vitest';
import { WorkQueue } from '../../../src/kubernetes/client/work-queue.js';
import { onCleanup } from '../../support/cleanup.js';

function queueOf(concurrency, work) {
  const lifetime = new AbortController();
  onCleanup(() => lifetime.abort());
  return new WorkQueue({ signal: lifetime.signal, concurrency, work, onError: () => undefined });
}

test('workers are bounded, waiting repeats fold, and a key added during its work runs again', async () => {
  const [started, finish] = [[], []];
  const queue = queueOf(2, (key) => {
    started.push(key);
    return new Promise((resolve) => finish.push(resolve));
  });
  for (const key of ['a', 'b', 'c', 'c', 'a']) queue.add(key);
  await new Promise(setImmediate);
  expect(started).toEqual(['a', 'b']);
  while (finish.length > 0) {
    finish.shift()();
    await new Promise(setImmediate);
  }
  expect(started).toEqual(['a', 'b', 'c', 'a']);
});

test('a key that failed is tried again, and holds no worker meanwhile', async () => {
  const started = [];
  const queue = queueOf(1, async (key) => {
    if (started.push(key) === 1) throw new Error('not now');
  });
  queue.add('a');
  queue.add('b');
  await expect.poll(() => started).toEqual(['a', 'b', 'a']);
});
