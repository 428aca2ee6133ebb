// FAULT_REVIEWS=100000 runs the long form, and TEST_SEED chooses another sequence.
import { rmSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { startBridge } from '../support/bridge.js';
import { underLoad } from '../support/load.js';
import { socketAddress, startPluginProcess } from '../support/plugins.js';
import { accessReview } from '../support/webhook-client.js';

const REVIEWS = Number(process.env.FAULT_REVIEWS ?? 3000);
const REVIEWS_BETWEEN_FAULTS = 300;
const VERDICTS = ['yes', 'no', 'pass'];
const NON_VERDICTS = ['zero', 'unknown', 'error', 'empty'];

/** What the design promises, written without the bridge's code. Guard may deny and log in, and cannot allow. */
function model({ login, guard, grant }) {
  const first = guard === 'pass' || (guard === 'yes' && !login) ? grant : guard;
  if (!VERDICTS.includes(first)) return 'failure';
  return login && first === 'pass' ? 'no' : first;
}

async function observe(bridge, { id, login, guard, grant }) {
  const script = `${id}|${guard}|${grant}`;
  if (login) {
    const { authenticated, user, error } = await bridge.authenticate(script);
    if (authenticated) return user.username === `user-${id}` ? 'yes' : "another's login";
    return error ? 'failure' : 'no';
  }
  const { code, json } = await bridge.post(
    '/authorize',
    accessReview({ user: 'u', resourceAttributes: { name: script } }),
  );
  if (code !== 200) return code === 503 ? 'failure' : `HTTP ${code}`;
  const { allowed, denied, reason } = json.status;
  if (!allowed && !denied) return 'pass';
  return reason !== `${id}` || (allowed && denied) ? "another's verdict" : allowed ? 'yes' : 'no';
}

async function setUp({ faulty }) {
  const plugins = ['1', '2', '2'].map((COLUMN) => ({ address: socketAddress(), env: { COLUMN } }));
  const launch = async (plugin) => {
    rmSync(plugin.address.replace('unix://', ''), { force: true });
    plugin.child = await startPluginProcess('chaos', plugin.address, { env: plugin.env });
  };
  await Promise.all(plugins.map(launch));
  const config = (round) => {
    const timeout = faulty ? '500ms' : '1m';
    return {
      plugins: {
        guard: { endpoint: plugins[0].address, timeout, transport: round % 3 === 2 ? 'unary' : 'auto' },
        grant: { endpoint: [plugins[1].address, plugins[2].address], timeout, transport: round % 2 ? 'unary' : 'auto' },
      },
      authentication: [{ plugin: 'guard' }, { plugin: 'grant' }],
      authorization: [
        { plugin: 'guard', may: ['deny'] },
        { plugin: 'grant' },
        ...(round % 2 ? [{ plugin: 'guard', mode: 'shadow' }] : []),
      ],
      decisionLog: undefined,
    };
  };
  const bridge = await startBridge(config(0));
  let round = 0;
  const reload = async () => {
    await bridge.configure(config(++round));
    await expect.poll(() => bridge.child.output.split('configuration is in force').length).toBeGreaterThan(1);
    bridge.child.output = '';
  };

  const action = fc.oneof(
    { weight: 300, arbitrary: fc.constantFrom(...VERDICTS) },
    { weight: 30, arbitrary: fc.constantFrom(...NON_VERDICTS) },
    { weight: faulty ? 2 : 0, arbitrary: fc.constantFrom('hang', 'break') },
  );
  // Few ids for the number of reviews, so that the cache and call sharing take part.
  const scripts = fc.sample(
    fc.noBias(fc.record({ id: fc.nat(REVIEWS / 10), login: fc.boolean(), guard: action, grant: action })),
    REVIEWS,
  );
  let next = 0;
  const load = underLoad(async () => {
    const script = scripts[next++ % REVIEWS];
    const [expected, observed] = [model(script), await observe(bridge, script)];
    if (observed === expected) return 'as modelled';
    return observed === 'failure' ? 'failed safe' : `WRONG: ${JSON.stringify(script)} gave ${observed}`;
  }, 32);
  const progress = async () => {
    const goal = (load.counts['as modelled'] ?? 0) + REVIEWS_BETWEEN_FAULTS;
    await expect.poll(() => load.counts['as modelled']).toBeGreaterThan(goal);
  };
  return { bridge, plugins, launch, reload, load, progress };
}

test(
  'under kills, freezes, broken streams and reloads, every reply is right or a failure',
  { timeout: 3_600_000 },
  async () => {
    const { bridge, plugins, launch, reload, load, progress } = await setUp({ faulty: true });
    const faults = [
      async (plugin) => (await plugin.child.stop(), await load.advance(), launch(plugin)),
      async (plugin) => (
        plugin.child.process.kill('SIGSTOP'),
        await load.advance(100),
        plugin.child.process.kill('SIGCONT')
      ),
      reload,
    ];
    const victims = fc.sample(fc.noBias(fc.constantFrom(...plugins)), 1000);
    const answered = () => Object.values(load.counts).reduce((sum, count) => sum + count, 0);
    for (let step = 0; step < 2 * faults.length || answered() < REVIEWS; step++) {
      await progress();
      await faults[step % faults.length](victims[step % victims.length]);
    }
    await progress();

    expect(await load.stop()).toEqual(['as modelled', 'failed safe']);
    console.log(load.counts);
    expect(await bridge.metric('reviews_total'), 'none was lost').toBe(answered());
    await expect.poll(() => bridge.metric('plugin_calls_in_flight')).toBe(0);
    expect(await bridge.child.stop('SIGTERM')).toBe(0);
  },
);

test('reloads alone fail no request', async () => {
  const { reload, load, progress } = await setUp({ faulty: false });
  for (let round = 0; round < 6; round++) await Promise.all([reload(), progress()]);
  expect(await load.stop()).toEqual(['as modelled']);
});
