/** What it costs to turn an answer of STS into a Kubernetes identity, among few mappings and among many. */
import { parsePrincipal } from '../src/plugins/aws-iam/arn.js';
import { Ec2Names } from '../src/plugins/aws-iam/ec2-names.js';
import { Field } from '../src/plugins/aws-iam/field.js';
import { mapCaller } from '../src/plugins/aws-iam/index.js';
import { readServerConfig } from '../src/plugins/aws-iam/server-config.js';
import type { Setup } from '../src/plugins/aws-iam/setup.js';
import type { Caller } from '../src/plugins/aws-iam/sts.js';
import { MappingTable } from '../src/plugins/aws-iam/table.js';
import { median } from './figures.js';

const [FEW, MANY] = [100, 100_000];
const LOOKUPS = 200_000;
const ROUNDS = 5;
const MAX_RATIO = 2;
/** A prime, so that the look-ups visit every mapping, far from the order of insertion. */
const STRIDE = 7919;
const ACCOUNT = '111122223333';

const nameOf = (number: number): string => `team-${String(number).padStart(6, '0')}`;

function setupWith(size: number): Setup {
  const table = new MappingTable({ matchRolePaths: true, rolePatterns: true, canonicalize: true });
  for (let number = 0; number < size; number++) {
    const name = nameOf(number);
    const arn = `arn:aws:iam::${ACCOUNT}:role/${name}`;
    table.add({ list: 'role', arn, username: `${name}:{{SessionName}}`, groups: [name], rank: '' });
  }
  const config = readServerConfig('bench', Field.fromYaml('bench', 'clusterID: bench'), console.warn);
  const ec2 = new Ec2Names({ ...config.ec2, ec2Endpoint: undefined, stsEndpoint: undefined }, AbortSignal.abort());
  return { config, ec2, backends: [{ name: 'CRD', backend: { table, revision: '' } }] };
}

function callerOf(number: number): Caller {
  const rawArn = `arn:aws:sts::${ACCOUNT}:assumed-role/${nameOf(number)}/job`;
  const principal = parsePrincipal(rawArn);
  if (!principal) throw new Error(`${rawArn} was not understood`);
  const ids = { accountId: ACCOUNT, userId: 'AROAEXAMPLE', accessKeyId: 'ASIAEXAMPLE' };
  return { rawArn, principal, ...ids, sessionName: 'job', trustedUntil: Infinity };
}

/** Callers are made beforehand, and a look-up that finds nothing throws. */
function prepare(size: number): () => Promise<number> {
  const setup = setupWith(size);
  const callers = Array.from({ length: LOOKUPS }, (_, index) => callerOf((index * STRIDE) % size));
  return async () => {
    const started = performance.now();
    for (const caller of callers) await mapCaller(caller, setup);
    return ((performance.now() - started) * 1000) / LOOKUPS;
  };
}

const [timeFew, timeMany] = [prepare(FEW), prepare(MANY)];
await timeFew();
await timeMany();
const rounds: { few: number; many: number }[] = [];
for (let round = 0; round < ROUNDS; round++) rounds.push({ few: await timeFew(), many: await timeMany() });

const ratio = median(rounds.map(({ few, many }) => many / few));
console.log('| Mappings | µs for a look-up, with its identity built | Ratio |\n|---|---|---|');
console.log(`| ${FEW} | ${median(rounds.map(({ few }) => few)).toFixed(2)} | 1.00 |`);
console.log(`| ${MANY} | ${median(rounds.map(({ many }) => many)).toFixed(2)} | ${ratio.toFixed(2)} |`);
if (!(ratio <= MAX_RATIO)) {
  console.error(`the ratio is over ${MAX_RATIO}`);
  process.exitCode = 1;
}
