import { expect, test } from 'vitest';
import '../../support/allow-processes.js';
import { newTally, trySeed } from '../../support/route-trial.js';

const count = Number(process.env.ROUTE_WORLDS ?? 120);
const first = Number(process.env.ROUTE_WORLDS_SEED ?? 1);

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

test('prove never says holds where plain requests get there by some route', { timeout: count * 5000 }, async () => {
  const tally = newTally();
  for (let seed = first; seed < first + count; seed++) await trySeed(seed, tally);
  const { faults, open, closed, lengths } = tally;
  if (process.env.ROUTE_WORLDS) console.log(JSON.stringify({ open, closed, lengths }));
  expect(faults.map((world) => JSON.stringify(world))).toEqual([]);

  // Neither easy worlds nor a prover that gives up would show anything.
  const [opens, closes] = [open, closed].map((results) => sum(Object.values(results)));
  const long = sum(Object.entries(lengths).map(([length, worlds]) => (Number(length) >= 3 ? worlds : 0)));
  expect(opens).toBeGreaterThan(count);
  expect(long).toBeGreaterThan(opens / 2);
  expect(open.broken).toBeGreaterThan(opens * 0.7);
  expect(closed.holds).toBeGreaterThan(closes * 0.6);
});
