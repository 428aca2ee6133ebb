/** What an uncached login costs with few groups and with many: against a real slapd, and a paged API on loopback. */
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Child } from '../src/dev/child.js';
import { DEFAULT_FILE_BYTES } from '../src/files/read.js';
import { freePort } from '../src/net/listen.js';
import { loadBuiltin, type BuiltinName } from '../src/plugins/catalog.js';
import { startBuiltin } from '../src/plugins/host.js';
import { writeFiles } from '../src/setup/write-files.js';
import { Cancellation } from '../src/support/cancellation.js';
import { createLog } from '../src/support/log.js';
import { format, markdownTable, median, ratios, spread } from './figures.js';

const [FEW, MANY] = [100, 1000];
const [ROUNDS, LOGINS] = [7, 20];
const PAGE_SIZE = 100;

const dir = mkdtempSync(join(tmpdir(), 'kab-bench-'));
process.on('exit', () => rmSync(dir, { recursive: true, force: true }));

/** The user `uN` is in N groups. */
async function startDirectory(): Promise<string> {
  const entries = [FEW, MANY].flatMap((count) => [
    `dn: cn=u${count},o=t\nobjectClass: person\nsn: u\nuserPassword: pw\n`,
    ...Array.from(
      { length: count },
      (_, at) => `dn: cn=g${count}-${at},o=t\nobjectClass: groupOfNames\nmember: cn=u${count},o=t\n`,
    ),
  ]);
  await writeFiles(dir, {
    'slapd.conf':
      'include /etc/ldap/schema/core.schema\nmodulepath /usr/lib/ldap\nmoduleload back_mdb\nsizelimit unlimited\n' +
      'database mdb\nsuffix o=t\ndirectory .\nindex objectClass,cn,member eq\n',
    'data.ldif': ['dn: o=t\nobjectClass: organization\n', ...entries].join('\n'),
  });
  execFileSync('/usr/sbin/slapadd', ['-q', '-f', 'slapd.conf', '-l', 'data.ldif'], { cwd: dir });
  const host = `127.0.0.1:${await freePort()}`;
  const slapd = new Child('/usr/sbin/slapd', ['-d', 'none', '-f', 'slapd.conf', '-h', `ldap://${host}`], { cwd: dir });
  await slapd.waitUntil(() => slapd.output.includes('slapd starting'));
  return host;
}

/** Answers as GitHub and as GitLab. A token that ends in N has N groups. */
async function startApi(): Promise<string> {
  const port = await freePort();
  const origin = `http://127.0.0.1:${port}`;
  const server = createServer((request, response) => {
    const url = new URL(request.url ?? '', origin);
    if (!url.searchParams.has('per_page'))
      return void response.end('{"id":1,"login":"u","username":"u","state":"active"}');
    const page = Number(url.searchParams.get('page') ?? 1);
    url.searchParams.set('page', `${page + 1}`);
    if (page * PAGE_SIZE < Number(request.headers.authorization?.replace(/\D/g, '')))
      response.setHeader('link', `<${url.href}>; rel="next"`);
    const names = Array.from({ length: PAGE_SIZE }, (_, at) => `g${page}-${at}`);
    response.end(
      JSON.stringify(names.map((slug) => ({ slug, full_path: `acme/${slug}`, organization: { login: 'acme' } }))),
    );
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return origin;
}

async function measure(name: BuiltinName, config: object, tokenFor: (count: number) => string): Promise<string[]> {
  const environment = {
    log: createLog('silent'),
    kubernetes: {},
    maxFileBytes: DEFAULT_FILE_BYTES,
    offline: false,
    inProcess: true,
  };
  const { calls } = await startBuiltin(name, (await loadBuiltin(name)).schema(dir).parse(config), environment);
  const time = async (count: number): Promise<number> => {
    const started = performance.now();
    for (let login = 0; login < LOGINS; login++) {
      const request = { requestId: '', token: tokenFor(count), audiences: [] };
      const { user } = await calls.authenticate(request, { timeoutMs: 10_000, cancellation: new Cancellation() });
      if (user?.groups.length !== count) throw new Error(`${name} gave ${user?.groups.length} groups, not ${count}`);
    }
    return (performance.now() - started) / LOGINS;
  };
  await time(MANY);
  const [few, many]: [number[], number[]] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    few.push(await time(FEW));
    many.push(await time(MANY));
  }
  return [`\`${name}\``, format(median(few), 1), format(median(many), 1), spread(ratios(many, few), 1)];
}

const apiUrl = await startApi();
const directory = {
  host: await startDirectory(),
  insecureNoSSL: true,
  userSearch: { baseDN: 'o=t', username: 'cn' },
  groupSearch: {
    baseDN: 'o=t',
    nameAttr: 'cn',
    userMatchers: [{ userAttr: 'DN', groupAttr: 'member', recursionGroupAttr: 'member' }],
  },
};
const rows = [
  await measure('ldap', directory, (count) => btoa(`u${count}:pw`)),
  await measure('github', { apiUrl, orgs: ['acme'] }, (count) => `ghp_${count}`),
  await measure('gitlab', { apiUrl, groups: ['acme'] }, (count) => `glpat-${count}`),
];
console.log(markdownTable(['Plugin', `ms with ${FEW} groups`, `ms with ${format(MANY)}`, 'Ratio'], rows));
process.exit();
