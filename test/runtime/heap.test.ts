import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { packageFile } from '../../src/support/package-files.js';
import { run } from '../support/processes.js';

// Objects that outlive a collection are what makes V8 grow the young generation.
const PROGRAM = `
  import { setImmediate } from 'node:timers/promises';
  import { getHeapSpaceStatistics } from 'node:v8';
  import { keepHeapSmall } from ${JSON.stringify(pathToFileURL(packageFile('build/src/runtime/heap.js')))};
  if (process.argv[1] === 'limited') keepHeapSmall();
  const kept = [];
  let largest = 0;
  for (let turn = 0; turn < 1500; turn++) {
    kept[turn % 200] = JSON.parse('[' + '{"a":[]},'.repeat(2000) + '0]');
    largest = Math.max(largest, getHeapSpaceStatistics().find((space) => space.space_name === 'new_space').space_size);
    await setImmediate();
  }
  console.log(largest / 2 ** 20);
`;

test('the young generation stays at its limit, though Node would allow more', async () => {
  const youngMib = async (mode) =>
    Number(
      (await run(process.execPath, ['--max-semi-space-size=64', '--input-type=module', '-e', PROGRAM, mode])).stdout,
    );
  expect(await youngMib('free')).toBeGreaterThan(60);
  expect(await youngMib('limited')).toBe(16);
});
