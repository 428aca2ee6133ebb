/** Sends one small review after another, from a process of its own. Asked, it reports the longest wait since last asked. */
import { setTimeout } from 'node:timers/promises';
import { accessReview, connectTo, post } from './client.js';

const PAUSE_MS = 5;
const WARM_UP_REVIEWS = 20;

const [dir = '', port = ''] = process.argv.slice(2);
const session = connectTo(dir, Number(port));
let longestMs = 0;
let isAsked = false;
process.on('message', () => (isAsked = true)).on('disconnect', () => process.exit());

for (let count = 0; ; count++) {
  const started = performance.now();
  // The name changes, so that no cache answers.
  const { status, text } = await post(session, '/authorize', accessReview({ user: `bystander-${count}` }));
  if (status !== 200) throw new Error(`the bystander's review failed: ${text}`);
  longestMs = Math.max(longestMs, performance.now() - started);
  if (count === WARM_UP_REVIEWS || isAsked) {
    process.send?.(longestMs);
    [longestMs, isAsked] = [0, false];
  }
  await setTimeout(PAUSE_MS);
}
