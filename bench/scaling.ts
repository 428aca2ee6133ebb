/** How the cost of a review grows. It is timed in process, from JSON to verdict, so that no HTTP hides the growth. */
import { join } from 'node:path';
import { loadConfig } from '../src/config/load.js';
import type { Engine } from '../src/engine/engine.js';
import { accessReview, tokenReview } from '../src/fronts/webhook/reviews.js';
import { createContext } from '../src/review/context.js';
import { buildEngine } from '../src/runtime/build-engine.js';
import { PluginPool } from '../src/runtime/plugin-pool.js';
import { writeFiles } from '../src/setup/write-files.js';
import { createLog } from '../src/support/log.js';
import { format, markdownTable, median, ratios, spread } from './figures.js';
import { tokenFile, tokenOf, type Workbench } from './workbench.js';

const DIMENSIONS = [
  { label: "The user's groups", key: 'groups', small: 100 },
  { label: 'Rules, one for each user', key: 'userRules', small: 1000 },
  { label: "Rules for the user's group, one for each namespace", key: 'groupRules', small: 1000 },
  { label: "Rules for the user's group, one for each object", key: 'objectRules', small: 1000 },
  { label: 'Tokens', key: 'tokens', small: 10_000 },
  { label: 'Plugins in the chain', key: 'plugins', small: 10 },
] as const;
const TIMED_MS = 300;

type Sizes = Partial<Record<(typeof DIMENSIONS)[number]['key'], number>>;

function times<T>(count: number, make: (index: number) => T): T[] {
  return Array.from({ length: count }, (_, index) => make(index));
}

async function prepare(
  dir: string,
  { groups = 1, userRules = 1, groupRules = 0, objectRules = 0, tokens = 0, plugins = 1 }: Sizes,
): Promise<{ once(n: number): Promise<void>; engine: Engine }> {
  const rule = { effect: 'allow', verbs: ['get'], apiGroups: [''], resources: ['pods'] };
  const rules = [
    ...times(userRules, (user) => ({ ...rule, users: [`user-${user}`] })),
    ...times(groupRules, (index) => ({ ...rule, groups: ['group-0'], namespaces: [`other-${index}`] })),
    ...times(objectRules, (index) => ({ ...rule, groups: ['group-0'], resourceNames: [`other-${index}`] })),
  ];
  const entries = times(plugins, (index) => ({ plugin: `p${index}` }));
  const config = {
    version: 1,
    server: { tls: { cert: 'unused', key: 'unused', clientCA: 'unused' } },
    cache: { maxTtl: '0s' },
    plugins: Object.fromEntries(
      entries.map(({ plugin }, index) => [
        plugin,
        {
          builtin: 'static',
          config: { tokens: 'tokens.csv', rules: index === plugins - 1 ? 'rules.yaml' : 'none.yaml' },
        },
      ]),
    ),
    authentication: entries,
    authorization: entries,
  };
  await writeFiles(dir, {
    'bridge.yaml': JSON.stringify(config),
    'rules.yaml': JSON.stringify({ rules }),
    'none.yaml': 'rules: []',
    'tokens.csv': tokenFile(tokens),
  });
  const engine = await buildEngine(await loadConfig(join(dir, 'bridge.yaml')), new PluginPool(createLog('silent')));

  const access = (user: number): object => ({
    user: `user-${user % userRules}`,
    groups: times(groups, (index) => `group-${index}`),
    resourceAttributes: { verb: 'get', resource: 'pods', namespace: 'default' },
  });
  const bodies = times(1000, (n) =>
    JSON.stringify(
      tokens
        ? { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenReview', spec: { token: tokenOf((n * 97) % tokens) } }
        : { apiVersion: 'authorization.k8s.io/v1', kind: 'SubjectAccessReview', spec: access(n * 97) },
    ),
  );
  const once = async (n: number): Promise<void> => {
    const [body = '', context] = [bodies[n % bodies.length], createContext({ purpose: 'offline', id: '' })];
    const { verdict } = await (tokens
      ? engine.authenticate(tokenReview.decode(body, '').request, context)
      : engine.authorize(accessReview.decode(body, '').request, context));
    if (verdict.result !== (tokens ? 'authenticated' : 'allow'))
      throw new Error(`wrong verdict: ${JSON.stringify(verdict)}`);
  };
  return { once, engine };
}

async function microsecondsEach(once: (n: number) => Promise<void>): Promise<number> {
  const started = performance.now();
  let count = 0;
  while (performance.now() - started < TIMED_MS) await once(count++);
  return ((performance.now() - started) * 1000) / count;
}

export async function measureScaling({ dir, rounds }: Workbench): Promise<string> {
  const rows: string[][] = [];
  for (const { label, key, small } of DIMENSIONS) {
    const [few, many] = [
      await prepare(join(dir, `${key}-few`), { [key]: small }),
      await prepare(join(dir, `${key}-many`), { [key]: 10 * small }),
    ];
    const [fewCosts, manyCosts] = [Array<number>(), Array<number>()];
    for (const { once } of [few, many]) await microsecondsEach(once);
    for (let round = 0; round < rounds; round++) {
      fewCosts.push(await microsecondsEach(few.once));
      manyCosts.push(await microsecondsEach(many.once));
    }
    for (const { engine } of [few, many]) engine.close();
    rows.push([
      label,
      `${format(small)} → ${format(10 * small)}`,
      `${format(median(fewCosts), 1)} → ${format(median(manyCosts), 1)}`,
      spread(ratios(manyCosts, fewCosts), 1),
    ]);
  }
  return markdownTable(['What grows', 'Number', 'µs a review', 'Ratio'], rows);
}
