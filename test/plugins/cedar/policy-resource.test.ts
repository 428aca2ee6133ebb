import { expect, test } from 'vitest';
import { judge, statusPatch } from '../../../src/plugins/cedar/policy-resource.js';
import { forbidUser } from './run.js';

const [v1, v2] = [forbidUser('one'), forbidUser('two')];
const { signal } = new AbortController();
const at = (generation, content, status = undefined, uid = 'u') => ({
  metadata: { name: 'p', uid, generation },
  spec: { content },
  status,
});
const written = (generation, text) => ({
  observedGeneration: generation,
  lastGoodGeneration: generation,
  lastGoodContent: text,
});

test('replicas settle on the newest good text, even one that the status missed', async () => {
  const broken = at(3, 'forbid (', written(1, v1));
  const [witness, newcomer] = [
    await judge(broken, await judge(at(2, v2), undefined, signal), signal),
    await judge(broken, undefined, signal),
  ];
  expect([witness.good.source.text, newcomer.good.source.text]).toEqual([v2, v1]);

  const afterNewcomer = at(3, 'forbid (', statusPatchOver(broken, newcomer));
  const settled = at(3, 'forbid (', statusPatchOver(afterNewcomer, await judge(afterNewcomer, witness, signal)));
  for (const replica of [witness, newcomer]) {
    const judged = await judge(settled, replica, signal);
    expect([judged.good.source.text, statusPatch(judged)]).toEqual([v2, undefined]);
  }
});

function statusPatchOver({ status }, judged) {
  return { ...status, ...statusPatch(judged) };
}

test('a new object under an old name inherits nothing', async () => {
  const before = await judge(at(1, v1), undefined, signal);
  expect(await judge(at(1, '', undefined, 'other'), before, signal)).toMatchObject({
    good: undefined,
    error: expect.stringContaining('is empty'),
  });
});
