import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { claimsInput, compile } from '../../../src/plugins/oidc/cel.js';
import { parseFile } from '../../../src/plugins/oidc/file.js';
import { UserError } from '../../../src/support/errors.js';
import { packageFile } from '../../../src/support/package-files.js';
import { authenticationConfig, startProvider } from '../../support/oidc-provider.js';
import { runOidc } from './run.js';

let provider;
beforeAll(async () => {
  provider = await startProvider();
});
const parse = (config, warnings = []) => parseFile('authn.yaml', stringify(config), (text) => warnings.push(text));
const evaluate = (source, claims = {}) =>
  compile(source, 'claims', 'mapping').evaluate(claimsInput(new Map(Object.entries(claims))));

describe('the file', () => {
  test('has its errors collected, each with a line and a path', () => {
    const entry = provider.entry({ issuer: { audiences: [] }, claimMappings: { groups: { claim: 'g' } } });
    expect(() => parse(authenticationConfig(entry))).toThrow(
      /^authn.yaml:\d+: jwt\[0\].issuer.audiences: .*\nauthn.yaml:\d+: jwt\[0\].claimMappings.groups.prefix: /,
    );
  });

  test('warns of fields that only kube-apiserver can honour', () => {
    const warnings = [];
    const config = authenticationConfig(provider.entry({ issuer: { egressSelectorType: 'cluster' } }));
    parse({ ...config, anonymous: { enabled: false } }, warnings);
    expect(warnings).toEqual([
      expect.stringContaining('anonymous: has no effect'),
      expect.stringContaining('HTTPS_PROXY'),
    ]);
  });

  test('may be JSON, or have a byte-order mark and CRLF', async () => {
    const config = authenticationConfig(provider.entry());
    for (const text of [JSON.stringify(config), `\ufeff---\n${stringify(config)}\n`.replaceAll('\n', '\r\n')]) {
      const { ask } = await runOidc({ file: 'authn.yaml' }, { 'authn.yaml': text });
      expect(await ask(provider.token())).toMatchObject({ username: 'u1' });
    }
  });

  test('gives a UserError or settings for any value in any place', () => {
    const places = [
      (v) => ({ issuer: v }),
      (v) => provider.entry({ issuer: { url: v } }),
      (v) => provider.entry({ claimMappings: { uid: { expression: v } } }),
      (v) => v,
    ];
    fc.assert(
      fc.property(fc.constantFrom(...places), fc.oneof(fc.string(), fc.jsonValue()), (place, value) => {
        try {
          expect(parse(authenticationConfig(place(value))).issuers).toHaveLength(1);
        } catch (error) {
          expect(error).toBeInstanceOf(UserError);
        }
      }),
    );
  });

  test('loads as the guide shows it for each provider', () => {
    const blocks = readFileSync(packageFile('docs/oidc.md'), 'utf8').matchAll(
      /```yaml\n((?:apiVersion|- issuer)[^`]*)```/g,
    );
    const head = 'apiVersion: apiserver.config.k8s.io/v1\nkind: AuthenticationConfiguration\njwt:\n';
    const issuers = [...blocks].flatMap(
      ([, text]) => parseFile('guide', text.startsWith('-') ? head + text : text, expect.fail).issuers,
    );
    expect(issuers).toHaveLength(6);
  });
});

describe('CEL', () => {
  test.each([
    ['claims.a.find("x")', 'the function find()'],
    ['url(claims.a).getHost()', 'the function getHost()'],
    ['math.greatest(1, 2)', 'the function math.greatest()'],
    ['claims.a.map(x, "%s".format([x]))', 'the function format()'],
    ['claims.a.all(i, v, true)', 'all() with two variables'],
    ['k8s_visit(1)', 'the function visit()'],
  ])('refuses %s by name', (source, name) => {
    expect(() => evaluate(source)).toThrow(`${name} is not supported`);
  });

  test('matches in linear time, inside macros too', () => {
    // A backtracking engine would not finish.
    expect(evaluate('dyn(claims.a).exists(x, x.matches("^(a+)+$"))', { a: [`${'a'.repeat(5000)}!`] })).toBe(false);
  });

  test('stops past its cost limit, even where the error would be absorbed', () => {
    const a = Array.from({ length: 1100 }, (_, n) => n);
    expect(() => evaluate('dyn(claims.a).all(x, x in claims.a) || true', { a })).toThrow('over 1000000 items');
    expect(evaluate('dyn(claims.a).all(x, x >= 0)', { a })).toBe(true);
  });

  test('keeps precedence, literals, comments and any key through the rewrite', () => {
    expect(evaluate('(1 + 2) * 3 - -1 - (2 - 1) // nine\n + (true ? 0 : 1)')).toBe(9n);
    expect(evaluate('["10.1"].all(ip, ip.startsWith("10."))')).toBe(true);
    fc.assert(
      fc.property(fc.oneof(fc.string({ unit: 'grapheme' }), fc.constantFrom('__proto__', 'constructor')), (key) => {
        expect(evaluate(`claims.a[${JSON.stringify(key)}]`, { a: Object.fromEntries([[key, 'found']]) })).toBe('found');
      }),
    );
  });
});
