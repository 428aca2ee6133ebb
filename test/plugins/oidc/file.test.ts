import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { claimsInput, compile } from '../../../src/plugins/oidc/cel.js';
import { loadFile } from '../../../src/plugins/oidc/file.js';
import { UserError } from '../../../src/support/errors.js';
import { packageFile } from '../../../src/support/package-files.js';
import '../../support/allow-processes.js';
import { authenticationConfig, startProvider } from '../../support/oidc-provider.js';
import { runOidc } from './run.js';

let provider;
beforeAll(async () => {
  provider = await startProvider();
});
const parse = (config) => loadFile({ name: 'authn.yaml', text: stringify(config) });
const evaluate = (source, claims = {}) =>
  compile(source, 'claims', 'mapping').evaluate(claimsInput(new Map(Object.entries(claims))));

describe('the file', () => {
  test('has its errors collected, each with a line and a path', async () => {
    const entry = provider.entry({ issuer: { audiences: [] }, claimMappings: { groups: { claim: 'g' } } });
    await expect(parse(authenticationConfig(entry))).rejects.toThrow(
      /^authn.yaml:\d+: jwt\[0\].issuer.audiences: .*\nauthn.yaml:\d+: jwt\[0\].claimMappings.groups.prefix: /,
    );
  });

  test('warns of fields that only kube-apiserver can honour', async () => {
    const config = authenticationConfig(provider.entry({ issuer: { egressSelectorType: 'cluster' } }));
    const { warnings } = await parse({ ...config, anonymous: { enabled: false } });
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
    return fc.assert(
      fc.asyncProperty(fc.constantFrom(...places), fc.oneof(fc.string(), fc.jsonValue()), async (place, value) => {
        try {
          expect((await parse(authenticationConfig(place(value)))).issuers).toHaveLength(1);
        } catch (error) {
          expect(error).toBeInstanceOf(UserError);
        }
      }),
    );
  });

  test('loads as the guide shows it for each provider', async () => {
    const blocks = readFileSync(packageFile('docs/operators/logins/oidc.md'), 'utf8').matchAll(
      /```yaml\n((?:apiVersion|- issuer)[^`]*)```/g,
    );
    const head = 'apiVersion: apiserver.config.k8s.io/v1\nkind: AuthenticationConfiguration\njwt:\n';
    const files = await Promise.all(
      [...blocks].map(([, text]) => loadFile({ name: 'guide', text: text.startsWith('-') ? head + text : text })),
    );
    expect(files.flatMap(({ warnings }) => warnings)).toEqual([]);
    expect(files.flatMap(({ issuers }) => issuers)).toHaveLength(6);
  });
});

describe('CEL', () => {
  test.each([
    ['math.greatest(1, 2)', 'the function math.greatest()'],
    ['claims.a.map(x, x.title())', 'the function title()'],
    ['"%e".format([1.5])', '%e in format()'],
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

  const many = (count, item) => Array.from({ length: count }, (_, n) => item(n));
  test.each([
    ['claims.s.matches(claims.p)', { s: 'a', p: 'a{1000}'.repeat(500) }],
    ['claims.s.matches(claims.p)', { s: 'a', p: `(?i)${'[B-\\x{1E900}]'.repeat(50)}` }],
    ['claims.s.matches("(a|b)*a[ab]{999}c")', { s: 'ab'.repeat(30_000) }],
    ['claims.s.findAll("a*b|a")', { s: 'a'.repeat(30_000) }],
    ['claims.s.replace("", claims.s)', { s: 'a'.repeat(20_000) }],
    ['claims.a.join(claims.s)', { s: 'a'.repeat(20_000), a: many(5000, String) }],
    ['dyn(claims.a).map(x, claims.a + claims.a)', { a: many(5000, String) }],
    ['dyn(claims.a).map(x, claims.s.lowerAscii())', { s: 'a'.repeat(20_000), a: many(5000, String) }],
    ['dyn(claims.a).exists(x, dyn(claims.a).exists(y, y.gone == 1))', { a: many(990, () => ({})) }],
    ['lists.range(int(claims.n))', { n: 1e9 }],
  ])('claims cannot make %s costly (%#)', (source, claims) => {
    expect(() => evaluate(source, claims)).toThrow(/visits over|takes over/);
  });

  test('a thousand groups can be filtered, mapped and sorted', () => {
    const groups = many(1000, (n) => `cn=team-${n},ou=groups,dc=corp,dc=example`);
    const source =
      'dyn(claims.groups).filter(g, g.matches("^cn=[a-z0-9-]+,ou=groups")).map(g, "x:" + g.find("team-[0-9]+")).sort()';
    expect(evaluate(source, { groups })).toHaveLength(1000);
  });

  test('finds optional items, and leaves what only looks like one in a string', () => {
    fc.assert(
      fc.property(fc.string({ unit: fc.constantFrom(...'[{,?"\'\\/r ') }), (text) => {
        const literal = JSON.stringify(text);
        expect(evaluate(`[${literal}, // it's [?\n ?optional.of(${literal}), ?optional.none()]`)).toEqual([text, text]);
      }),
    );
  });

  test('reads any address back from its canonical form', () => {
    fc.assert(
      fc.property(fc.oneof(fc.ipV4(), fc.ipV6()), (a) => {
        const source =
          '!isIP(claims.a) || ip(string(ip(claims.a))) == ip(claims.a) && ip.isCanonical(string(ip(claims.a)))';
        expect(evaluate(source, { a })).toBe(true);
      }),
    );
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
