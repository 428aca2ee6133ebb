import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { MAX_CONDITION_CHARACTERS, readNarrowCondition } from '../../src/kubernetes/model/narrow-condition.js';
import { narrowCondition } from '../../src/kubernetes/model/narrowing.js';
import { fitsAny, reaches } from '../../src/kubernetes/model/request-set.js';
import { reachesTarget } from '../../src/kubernetes/model/target-set.js';
import { resourceAttributes } from '../../src/kubernetes/model/target.js';
import { toUserInfo } from '../../src/sdk/answers.js';
import { apiClient, inBatches, toSpec } from '../support/api-client.js';
import { ask } from '../support/ask.js';
import { TestBridge } from '../support/bridge.js';
import { startCluster } from '../support/cluster.js';
import { runCli } from '../support/processes.js';

const oneOf = (text) => fc.constantFrom(...text.split(' ').map((word) => (word === '-' ? '' : word)));
const some = (text) => fc.uniqueArray(oneOf(text), { minLength: 1, maxLength: 2 });
const PEOPLE = `ann bob o"d\\d é𝒳 '+true+' ${'cy '.repeat(3)}dee`;
const who = { users: some(PEOPLE), groups: some('dev ops qa it') };
const set = fc.oneof(
  fc.record(
    {
      ...who,
      verbs: some('get list create *'),
      apiGroups: some('- apps *'),
      resources: some('pods pods/exec */exec secrets userextras/x.io/key *'),
      namespaces: some('a b'),
    },
    { requiredKeys: ['resources', 'verbs'] },
  ),
  fc.record(
    { ...who, verbs: some('get post'), nonResourceURLs: some('/metrics /debug/* /é*') },
    { requiredKeys: ['nonResourceURLs'] },
  ),
  fc.record(
    {
      ...who,
      actions: some('read write exec impersonate'),
      apiGroups: some('- apps'),
      resources: some('pods secrets'),
      namespaces: some('a b'),
    },
    { requiredKeys: ['actions', 'groups', 'apiGroups', 'resources'] },
  ),
  fc.record({ users: who.users, verbs: some('delete post') }),
  fc.record({ groups: who.groups, namespaces: some('b c') }),
);
const request = fc
  .record({
    user: fc.record({ username: oneOf(PEOPLE), groups: fc.uniqueArray(oneOf('dev ops qa it none'), { maxLength: 1 }) }),
    resource: fc.record({
      verb: oneOf('get list watch create delete deletecollection update *'),
      apiGroup: oneOf('- - apps x.io *'),
      resource: oneOf('pods pods secrets jobs nodes userextras pods/exec *'),
      subresource: oneOf('- - - exec log x.io/key *'),
      namespace: oneOf('- a b c d *'),
    }),
    nonResource: fc.record({
      verb: oneOf('get post *'),
      path: oneOf('/metrics /metrics/x /debug /debug/a /éa /api /d* *'),
    }),
    pick: fc.nat(3),
  })
  .map(({ user, resource, nonResource, pick }) => ({
    user: toUserInfo(user),
    ...(pick === 2 ? { nonResource } : { resource: resourceAttributes(resource) }),
  }));

/** The bridge is never started, so a request that the apiserver sends to it fails, and no other does. */
async function narrowTo(match) {
  const bridge = await TestBridge.prepare();
  await bridge.configure({
    plugins: { local: { builtin: 'static', config: { rules: 'rules.yaml' } } },
    authorization: [{ plugin: 'local', match }],
  });
  return { bridge, updated: await runCli(['init', '--dir', bridge.dir, '--update', '--narrow']) };
}
const isSent = async (client, question) => Boolean((await client.review(toSpec(question))).evaluationError);

describe('init --update --narrow, on a real apiserver', () => {
  test(
    'keeps away no request that an entry matches, and sends just what it is read to send',
    { timeout: 180_000 },
    async () => {
      const cluster = await startCluster();
      const client = apiClient(cluster);
      for (const match of fc.sample(fc.array(set, { minLength: 4, maxLength: 6 }), 4)) {
        const { bridge, updated } = await narrowTo(match);
        expect(updated.status, updated.stderr).toBe(0);
        await cluster.start(bridge.flags);
        const questions = fc.sample(request, 400);
        const sent = await inBatches(questions, (question) => isSent(client, question));
        const matched = questions.map((question) => fitsAny(match, question, reaches));
        expect(
          questions.filter((_, index) => matched[index] && !sent[index]),
          JSON.stringify(match),
        ).toEqual([]);
        expect(matched.filter(Boolean).length).toBeGreaterThan(20);
        expect(sent.filter((is, index) => is && !matched[index]).length).toBeLessThan(40);
        const readBack = readNarrowCondition(narrowCondition([{ plugin: 'local', match }]));
        // A path that ends in a star is sent for any set of URLs.
        const misread = questions.filter(
          (question, index) =>
            !question.nonResource?.path.endsWith('*') && sent[index] !== fitsAny(readBack, question, reachesTarget),
        );
        expect(misread, JSON.stringify(match)).toEqual([]);
      }
    },
  );

  test('sends what an action comes to: subresources, the other API group, and the constrained verbs', async () => {
    const { bridge } = await narrowTo([
      { actions: ['read'], apiGroups: [''], resources: ['pods', 'events'] },
      { actions: ['impersonate'], except: { groups: ['admins'] } },
    ]);
    const client = apiClient(await startCluster(bridge.flags));
    const questions = [
      'patch pods/status web in a',
      'list events.events.k8s.io',
      'impersonate:user-info users.authentication.k8s.io bob',
      'get secrets db in a',
    ].map((text) => ({ user: { username: 'ann', groups: [] }, ...ask(text) }));
    expect(await inBatches(questions, (question) => isSent(client, question))).toEqual([true, true, true, false]);
  });

  test('a name reaches the apiserver as it is, with characters that YAML reads as line breaks', async () => {
    const users = [...'\u0085\u2028\u2029'].map((character) => `a${character}  b`);
    const { bridge, updated } = await narrowTo([{ users }]);
    expect(updated.status, updated.stderr).toBe(0);
    const client = apiClient(await startCluster(bridge.flags));
    const asks = (username) => isSent(client, { user: { username, groups: [] }, ...ask('get pods web in a') });
    expect(await inBatches([...users, 'a  b'], asks)).toEqual([...users.map(() => true), false]);
    expect((await bridge.command('check')).stdout).not.toContain('did not write');
  });

  test('the apiserver takes the fast form with as many sets and groups as fit', async () => {
    const match = [
      { groups: Array.from({ length: 1000 }, (_, index) => `g${index}`), resources: ['jobs'] },
      ...Array.from({ length: 150 }, (_, index) => ({ resources: [`r${index}`] })),
    ];
    expect(narrowCondition([{ plugin: 'local', match }])).toMatch(/^\/\/ /);
    const { bridge, updated } = await narrowTo(match);
    expect(updated.status, updated.stderr).toBe(0);
    const client = apiClient(await startCluster(bridge.flags));
    const asks = (group, text) => isSent(client, { user: { username: 'ann', groups: [group] }, ...ask(text) });
    const job = 'get jobs.batch one in a';
    expect([await asks('g999', job), await asks('dev', job)]).toEqual([true, false]);
    const custom = {
      user: { username: 'ann', groups: [] },
      resource: resourceAttributes({ verb: 'get', resource: 'r149' }),
    };
    expect(await isSent(client, custom)).toBe(true);
  });

  test('writes a condition up to the length that the apiserver takes, and refuses a longer one', async () => {
    const matchOf = (padding) => [
      { users: [...Array.from({ length: 3000 }, (_, index) => `user-${index}@example.com`), 'x'.repeat(padding)] },
    ];
    const room = MAX_CONDITION_CHARACTERS - narrowCondition([{ plugin: 'local', match: matchOf(0) }]).length;
    const tooLong = (await narrowTo(matchOf(room + 1))).updated;
    expect(tooLong).toMatchObject({ status: 1, stderr: expect.stringContaining('the apiserver takes 100000') });

    const client = apiClient(await startCluster((await narrowTo(matchOf(room))).bridge.flags));
    const asks = (username) =>
      isSent(client, { user: { username, groups: [] }, nonResource: { verb: 'get', path: '/x' } });
    expect([await asks('user-2999@example.com'), await asks('ann')]).toEqual([true, false]);
  });
});
