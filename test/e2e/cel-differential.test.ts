import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { OWN_NAMES } from '../../src/cel/functions.js';
import { MACROS } from '../../src/cel/macros.js';
import { HttpClient } from '../../src/net/http-client.js';
import { claimsInput, compile } from '../../src/plugins/oidc/cel.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { CLAIMS, EXPRESSIONS, REFUSED_BY_BOTH, REFUSED_ONLY_HERE } from '../cel/cases.js';
import { onCleanup } from '../support/cleanup.js';
import { prepareCluster } from '../support/cluster.js';
import { authenticationConfig, startProvider } from '../support/oidc-provider.js';
import { tokenReview } from '../support/webhook-client.js';

/** The token's `pick` chooses one expression, so that a failure in one does not hide the others. */
const shown = (source, n) => `claims.pick == ${n}.0 ? "=%s".format([dyn(${source})]) : ""`;

function evaluateHere(source, pick) {
  let program;
  try {
    program = compile(shown(source, pick), 'claims', 'mapping');
  } catch (error) {
    return `refused at load: ${error.message}`;
  }
  try {
    return program.evaluate(claimsInput(new Map(Object.entries({ ...CLAIMS, pick }))));
  } catch {
    return 'fails';
  }
}

test('every function and macro has a case', () => {
  const names = [...OWN_NAMES, ...[...MACROS.keys()].map((key) => `.${key.split('/')[0]}`)];
  expect(names.filter((name) => !EXPRESSIONS.some((source) => source.includes(`${name}(`)))).toEqual([]);
});

describe('CEL here and in kube-apiserver', () => {
  let provider, post;
  beforeAll(async () => {
    provider = await startProvider();
    const cluster = await prepareCluster();
    const extra = [...EXPRESSIONS, ...REFUSED_ONLY_HERE].map((source, n) => ({
      key: `example.com/${n}`,
      valueExpression: shown(source, n),
    }));
    const config = authenticationConfig(provider.entry({ claimMappings: { extra } }));
    await writeFiles(cluster.dir, { 'authn.json': JSON.stringify(config) });
    await cluster.start([`--authentication-config=${join(cluster.dir, 'authn.json')}`]);
    const client = new HttpClient({ tls: { ...cluster.admin, ca: cluster.ca.cert } });
    onCleanup(() => client.close());
    post = async (path, body) => {
      const request = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
      const limits = { timeoutMs: 30_000, maxBytes: 1 << 20 };
      return JSON.parse((await client.send({ url: cluster.url + path, ...request, ...limits })).text);
    };
  });

  test('gives the same value for each expression', async () => {
    const evaluateThere = async (pick) => {
      const review = tokenReview(provider.token({ ...CLAIMS, pick }));
      const { status } = await post('/apis/authentication.k8s.io/v1/tokenreviews', review);
      return status.user?.extra?.[`example.com/${pick}`]?.[0] ?? 'fails';
    };
    await expect.poll(() => evaluateThere(0)).not.toBe('fails');
    const differing = [];
    for (const [pick, source] of EXPRESSIONS.entries()) {
      const [there, here] = [await evaluateThere(pick), evaluateHere(source, pick)];
      if (there !== here) differing.push({ source, there, here });
    }
    // docs/operators/logins/oidc.md lists this.
    expect(differing).toEqual([
      { source: 'optional.ofNonZeroValue(claims.empty).hasValue()', there: '=true', here: '=false' },
    ]);
  });

  test('refuses at load what it lacks', () => {
    expect(REFUSED_ONLY_HERE.filter((source) => !evaluateHere(source, 0).startsWith('refused at load'))).toEqual([]);
  });

  // An admission policy is compiled with the same libraries, and needs no restart.
  test.each(REFUSED_BY_BOTH)('both refuse %s', async (source) => {
    const { message } = await post('/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies?dryRun=All', {
      metadata: { name: 'p' },
      spec: { validations: [{ expression: 'true', messageExpression: `string(dyn(${source}))` }] },
    });
    expect(message).toMatch(/compilation failed|program instantiation failed/);
    expect(evaluateHere(source, 0)).toMatch(/^refused at load/);
  });
});
