import fc from 'fast-check';
import { expect, test } from 'vitest';
import '../../support/allow-processes.js';
import { checkWorld, newTally } from '../../support/brute-force.js';
import { worldsOf } from '../../support/small-worlds.js';

const numRuns = Number(process.env.WORLDS ?? 100);
const seed = Number(process.env.WORLDS_SEED ?? 1);
// Starting a policy costs far more than trying a cluster on it, so a long run gives each policy many smaller ones.
const shape = process.env.WORLDS_LONG
  ? { clusters: 50, guarantees: 1, mostGrants: 2 }
  : { clusters: 3, guarantees: 3, mostGrants: 3 };

test(
  'prove and diff agree with the real engine on every person and request',
  { timeout: numRuns * 30_000 },
  async () => {
    const tally = newTally();
    await fc.assert(
      fc.asyncProperty(worldsOf(shape), (world) => checkWorld(world, tally)),
      { numRuns, seed, endOnFailure: true },
    );
    for (const kind of ['holds', 'broken', 'gained', 'lost']) expect(tally[kind], kind).toBeGreaterThan(numRuns / 2);
  },
);
