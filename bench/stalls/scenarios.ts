/** Each thing that could hold up a bystander's review. */
import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { connect } from 'node:tls';
import { formatAddress } from '../../src/net/address.js';
import { listen } from '../../src/net/listen.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { format } from '../figures.js';
import { accessReview, connectTo, post, tlsOf } from './client.js';
import type { Subject } from './subject.js';

export interface Scenario {
  /** `N` stands for the size. */
  title: string;
  usual: number;
  /** The most that the default limits let through, if that is not the usual size or ten times it. */
  limit?: number;
  config: object;
  files(size: number): Record<string, string>;
  /** Makes the input, and returns the disturbance itself, which says how it ended. */
  prepare(size: number): (subject: Subject) => Promise<string>;
}

const many = <T>(count: number, make: (n: number) => T): T[] => Array.from({ length: count }, (_, n) => make(n));
const lines = (count: number, make: (n: number) => string): string => `${many(count, make).join('\n')}\n`;

const rules = (count: number): string =>
  `rules:\n${lines(count, (n) => `  - { effect: allow, groups: [team-${n}], verbs: [get, list, watch], apiGroups: [""], resources: [pods, services], namespaces: [ns-${n}] }`)}`;
const tokens = (count: number): string =>
  lines(count, (n) => `${String(n).padStart(32, 't')},user-${n},${n},"dev,oncall"`);
const mappings = (count: number): string =>
  `clusterID: bench\nserver:\n  mapRoles:\n${lines(count, (n) => `    - rolearn: arn:aws:iam::111122223333:role/team-${n}\n      username: team-${n}\n      groups: [team-${n}]`)}`;
const dynamicMappings = (count: number): string =>
  JSON.stringify({
    mapRoles: many(count, (n) => ({
      rolearn: `arn:aws:iam::111122223333:role/team-${n}`,
      username: `team-${n}`,
      groups: [`team-${n}`],
    })),
  });
const policies = (count: number, condition: string = 'resource.resource == "pods"'): string =>
  lines(
    count,
    (n) =>
      `permit (principal in k8s::Group::"team-${n}", action in [k8s::Action::"get", k8s::Action::"list"], resource is k8s::Resource)\nwhen { ${condition} && resource has namespace && resource.namespace like "*${n % 50 === 0 ? 'a' : 'b'}" && resource.namespace != "kube-system-${n}" }\nunless { resource has subresource };`,
  );
const READS_SELECTOR =
  'resource has labelSelector && resource.labelSelector.contains({key: "owner", operator: "in", values: ["me"]})';
const READS_EXTRA = 'principal has extra && principal.extra.contains({key: "team", values: ["me"]})';

// An issuer that hangs up on every call, so that no key ever arrives.
const issuer = createServer((socket) => socket.destroy()).unref();
const address = await listen(issuer, { host: '127.0.0.1', port: 0 });
const ISSUER = `https://${formatAddress(address)}`;
const oidcFile = (ruleCount: number): string =>
  JSON.stringify({
    apiVersion: 'apiserver.config.k8s.io/v1',
    kind: 'AuthenticationConfiguration',
    jwt: [
      {
        issuer: { url: ISSUER, audiences: ['bench'] },
        claimMappings: { username: { claim: 'sub', prefix: '' } },
        claimValidationRules: many(ruleCount, (n) => ({ expression: `claims.sub != "blocked-${n}"` })),
      },
    ],
  });

const local = { builtin: 'static', config: { tokens: 'tokens.csv', rules: 'rules.yaml' } };
const cedar = { builtin: 'cedar', config: { stores: [{ directory: 'policies' }] } };
const STATIC = { plugins: { local }, authentication: [{ plugin: 'local' }], authorization: [{ plugin: 'local' }] };
const CEDAR = { plugins: { cedar }, authorization: [{ plugin: 'cedar' }] };
const withLogin = (builtin: string, file: string): object => ({
  ...STATIC,
  plugins: { local, login: { builtin, config: { file } } },
  authentication: [{ plugin: 'login' }],
});
const SMALL = {
  'rules.yaml': rules(1),
  'tokens.csv': tokens(1),
  'aws.yaml': mappings(1),
  'oidc.yaml': oidcFile(0),
  'policies/a.cedar': policies(1),
};
const RELOADED = /"reloaded"|reload failed/;

function save(file: string, text: string): (subject: Subject) => Promise<string> {
  return async (subject) => {
    const ended = subject.logged(RELOADED);
    await writeFiles(subject.dir, { [file]: text });
    const started = performance.now();
    const outcome = (await ended).includes('failed') ? 'refused' : 'in force';
    return `${format(text.length / 1e6, 1)} MB, ${outcome} after ${format((performance.now() - started) / 1000, 1)} s`;
  };
}

function send(path: string, bodies: readonly (string | Buffer)[]): (subject: Subject) => Promise<string> {
  return async ({ dir, port }) => {
    const session = connectTo(dir, port);
    const replies = await Promise.all(bodies.map((body) => post(session, path, body)));
    session.destroy();
    return `${format(replies.filter(({ status }) => status === 200).length)} of ${format(bodies.length)} answered`;
  };
}

function saving(title: string, config: object, file: string, make: (size: number) => string): Omit<Scenario, 'usual'> {
  return { title, config, files: () => SMALL, prepare: (size) => save(file, make(size)) };
}

const wideSelectors = (size: number): string[] =>
  many(3, (n) => {
    const values = many(size, (value) => value.toString(36));
    const labelSelector = { requirements: [{ key: `k${n}`, operator: 'In', values }] };
    return accessReview({ user: 'wide', groups: many(50, (team) => `team-${team}`) }, { labelSelector });
  });

function junkJwt(): Buffer {
  const part = (value: object): string => Buffer.from(JSON.stringify(value)).toString('base64url');
  const token = `${part({ alg: 'RS256' })}.${part({ iss: ISSUER, exp: 1, aud: many(25_000, () => ({})) })}.AAAA`;
  return Buffer.from(JSON.stringify({ apiVersion: 'authentication.k8s.io/v1', kind: 'TokenReview', spec: { token } }));
}

export const SCENARIOS: Record<string, Scenario> = {
  rules: { ...saving('N rules are saved', STATIC, 'rules.yaml', rules), usual: 50_000, limit: 116_000 },
  tokens: { ...saving('N tokens are saved', STATIC, 'tokens.csv', tokens), usual: 100_000, limit: 260_000 },
  aws: {
    ...saving('N AWS mappings are saved', withLogin('aws-iam', 'aws.yaml'), 'aws.yaml', mappings),
    usual: 5000,
    limit: 145_000,
  },
  dynamic: {
    ...saving(
      "N mappings are saved in AWS's dynamic file",
      withLogin('aws-iam', 'aws.yaml'),
      'aws.json',
      dynamicMappings,
    ),
    files: () => ({
      ...SMALL,
      'aws.yaml': 'clusterID: bench\nserver: { backendMode: [DynamicFile], dynamicfilepath: aws.json }',
      'aws.json': dynamicMappings(1),
    }),
    usual: 5000,
    limit: 158_000,
  },
  oidc: {
    ...saving('N CEL rules of `oidc` are saved', withLogin('oidc', 'oidc.yaml'), 'oidc.yaml', oidcFile),
    usual: 100,
    limit: 24_000,
  },
  'oidc-refused': {
    ...saving(
      'An `oidc` file with too many values, N, is saved',
      withLogin('oidc', 'oidc.yaml'),
      'oidc.yaml',
      oidcFile,
    ),
    usual: 32_000,
  },
  cedar: { ...saving('N Cedar policies are saved', CEDAR, 'policies/b.cedar', policies), usual: 10_000, limit: 50_000 },
  'cedar-edit': {
    title: 'A small Cedar file is edited, beside N policies',
    usual: 100,
    config: CEDAR,
    files: (size) => ({ ...SMALL, 'policies/b.cedar': policies(size) }),
    // By then the worker of the first load has ended, so the edit pays for a new one.
    prepare: () => (subject) => setTimeout(1500, subject).then(save('policies/a.cedar', policies(3, READS_EXTRA))),
  },
  churn: {
    title: 'N Cedar policies are saved, while another file is rewritten every 3 s',
    usual: 3000,
    config: CEDAR,
    files: () => SMALL,
    prepare(size) {
      const saveAll = save('policies/b.cedar', policies(size));
      return (subject) => {
        const timer = setInterval(() => void writeFiles(subject.dir, { 'policies/a.cedar': policies(1) }), 3000);
        const givenUp = setTimeout(60_000, 'not in force after 60 s', { ref: false });
        return Promise.race([saveAll(subject), givenUp]).finally(() => clearInterval(timer));
      };
    },
  },
  sighup: {
    title: 'SIGHUP, with N untouched rules',
    usual: 11_600,
    config: STATIC,
    files: (size) => ({ ...SMALL, 'rules.yaml': rules(size) }),
    prepare: () => async (subject) => {
      const ended = subject.logged(/rules\.yaml.*"reloaded"/);
      subject.bridge.kill('SIGHUP');
      await ended;
      return 'reloaded';
    },
  },
  selector: {
    title: '3 lists with N selector values, against 50 Cedar policies that read them',
    usual: 50_000,
    limit: 290_000,
    config: CEDAR,
    files: () => ({ 'policies/a.cedar': policies(50, READS_SELECTOR) }),
    prepare: (size) => send('/authorize', wideSelectors(size)),
  },
  shadow: {
    title: 'The same, with Cedar as a shadow',
    usual: 50_000,
    limit: 290_000,
    config: { plugins: { local, cedar }, authorization: [{ plugin: 'cedar', mode: 'shadow' }, { plugin: 'local' }] },
    files: () => ({ ...SMALL, 'policies/a.cedar': policies(50, READS_SELECTOR) }),
    prepare(size) {
      const sendAll = send('/authorize', wideSelectors(size));
      // Shadows are asked after the replies, for up to their timeout.
      return (subject) => sendAll(subject).then((outcome) => setTimeout(2500, outcome));
    },
  },
  groups: {
    title: 'A user with N groups and as many extra values, against 500 Cedar policies that read them',
    usual: 5000,
    config: CEDAR,
    files: () => ({ 'policies/a.cedar': policies(500, READS_EXTRA) }),
    prepare(size) {
      const [groups, team] = [many(size, (n) => `team-${n}`), many(size, (n) => String(n).padStart(13, 'v'))];
      return send('/authorize', [accessReview({ user: 'wide', groups, extra: { team } })]);
    },
  },
  json: {
    title: '10 reviews with N keys of extra',
    usual: 5000,
    limit: 190_000,
    config: CEDAR,
    files: () => SMALL,
    prepare(size) {
      const extra = Object.fromEntries(many(size, (n) => [n.toString(36), []]));
      return send(
        '/authorize',
        many(10, (n) => accessReview({ user: `wide-${n}`, extra })),
      );
    },
  },
  jwts: {
    title: 'N junk JWTs of 100 KB at once',
    usual: 200,
    config: withLogin('oidc', 'oidc.yaml'),
    files: () => SMALL,
    prepare: (size) => send('/authenticate', Array<Buffer>(size).fill(junkJwt())),
  },
  sigterm: {
    title: 'SIGTERM, with N idle peers that do not read',
    usual: 1,
    config: STATIC,
    files: () => SMALL,
    prepare: (size) => async (subject) => {
      const options = { ...tlsOf(subject.dir), host: '127.0.0.1', port: subject.port, ALPNProtocols: ['h2'] };
      const peers = many(size, () => connect(options).on('error', () => undefined));
      await Promise.all(peers.map((peer) => once(peer, 'secureConnect')));
      for (const peer of peers) peer.pause().write('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0');
      await setTimeout(200);
      subject.stopBystander();
      const started = performance.now();
      subject.bridge.kill('SIGTERM');
      await once(subject.bridge, 'exit');
      for (const peer of peers) peer.destroy();
      return `ended after ${format((performance.now() - started) / 1000, 1)} s`;
    },
  },
};
