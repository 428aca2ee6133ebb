import { createHmac } from 'node:crypto';
import { createKey, encodePart, nowSeconds, rsaKey, signJwt } from '../../support/oidc-provider.js';

const GOOGLE = 'https://accounts.google.com';

/** Each is one `extra` mapping. A token chooses which is evaluated, so that an error in one spoils no other. */
const EXPRESSIONS = String.raw`
claims.s + ":x"
claims.csv.split(",").map(x, x)
claims.csv.split(",", 2).map(x, x)
claims.csv.split(",", 0).map(x, x)
claims.wide.split("").map(x, x)
claims.csv.split(",")[9]
claims.list.join("+")
claims.list.join()
claims.mixed.join(",")
claims.list + ["z"]
claims.mixed
claims.padded.trim()
claims.cased.lowerAscii()
claims.cased.upperAscii()
claims.csv.replace(",", "$&")
claims.csv.replace(",", "", 1)
claims.wide.replace("", "-")
claims.wide.substring(1)
claims.wide.substring(1, 2)
claims.wide.substring(2, 9)
claims.wide.charAt(1) + claims.wide.charAt(3)
string(claims.wide.indexOf("b")) + string(claims.csv.indexOf(",", 2)) + string(claims.s.indexOf("?"))
string(claims.csv.lastIndexOf(",")) + string(claims.csv.lastIndexOf(",", 2))
string(size(claims.wide)) + string(claims.list.size()) + string(size(claims.nested))
string(claims.s.matches("(?i)^ALICE$")) + string(matches(claims.s, "lic")) + string(claims.s.matches("^\\pL+$"))
string(claims.s.matches(r"^\d+$"))
string(claims.s.matches(claims.badPattern))
string(claims.s.startsWith("al") && claims.s.endsWith("ce") && claims.s.contains("li"))
string(claims.n.startsWith("3"))
string(claims.n) + " " + string(claims.big) + " " + string(claims.tiny) + " " + string(claims.half)
string(int(claims.big)) + string(int(claims.n) + 1) + string(int(claims.half)) + string(int("-12"))
string(int(claims.empty))
string(int("0b1" + claims.empty))
string(int(claims.huge))
string(claims.n + 1)
string(claims.n + 1.5)
string(claims.n == 3) + string(claims.n > 2) + string(claims.n in [1, 2, 3]) + string(claims.n == "3")
string(claims.big - claims.n <= 86400)
string(7 / 2) + string(-7 % 2) + string(2u + 1u) + string(double("1.5"))
string(1 / (int(claims.n) - 3))
string(9223372036854775807 + int(claims.n))
string(claims.yes) + string(bool("true")) + string(!claims.yes)
string(claims.nothing)
string(claims.list)
string(has(claims.s)) + string(has(claims.absent)) + string(has(claims.nothing)) + string(has(claims.nested.a.b))
string(has(claims.absent.a))
string(has(claims.s.a))
string(has(claims.nothing.a))
string(has(claims["kubernetes.io"].pod)) + string(has(claims.?absent.a))
claims.absent
claims.nothing
claims.n
claims.nested
claims.nested.a.b
claims["kubernetes.io"]["namespace"]
claims.kubernetes__dot__io.__namespace__
claims.nested.x__dash__y__slash__z + claims.nested["x__dash__y__slash__z"]
claims.a__underscores__b
claims.?absent.orValue("default")
claims.?nothing.orValue("default")
claims.?nested.?a.?b.orValue("default") + claims.?nested.absent.b.orValue("default")
claims.?s.?a.orValue("default")
claims[?"list"][?0].orValue("") + claims.list[?9].orValue("none")
claims.?absent.or(claims.?s).value()
claims.?absent.value()
claims.?absent.orValue([])
string(claims.?s.hasValue()) + optional.of("a").value()
dyn(claims.list).map(x, "p:" + x)
dyn(claims.list).filter(x, x != "a").map(x, x.upperAscii())
dyn(claims.list).map(x, x != "a", x + x)
dyn(claims.objects).map(o, o.first__dot__name)
string(dyn(claims.list).all(x, x.size() < 2)) + string(dyn(claims.list).exists_one(x, x == "b"))
string(dyn(claims.mixed).exists(x, x.startsWith("b")))
string(dyn(claims.mixed).all(x, x.size() == 1))
string(dyn(claims.nested).exists(key, key == "a"))
string(dyn(claims.s).all(x, true))
claims.list.distinct()
string("a" in claims.list) + string("a" in claims.nested) + string("b" in claims.mixed)
string("s" in claims)
string("a" in claims.s)
string("a" in claims.none)
string(sets.contains(claims.list, ["a"])) + string(sets.equivalent(claims.list, ["b", "a", ""])) + string(sets.intersects(claims.list, ["z"]))
string(sets.contains(claims.s, ["a"]))
string(claims.list == ["a", "b", "", "a"]) + string(claims.none == []) + string(claims.nothing == null) + string(claims.s != null)
string(claims.nested.a == {"b": "deep"})
string(type(claims.s) == string) + string(type(claims.list) == list) + string(type(claims.n) == double)
string(claims.absent == 1 || true) + string(false && claims.absent == 1)
string(claims.absent == 1 || false)
claims.yes ? "y" : "n"
claims.s ? "y" : "n"
{"alice": "admin"}[claims.s]
claims[claims.escaped].pod.name
{"alice": "admin"}[?claims.word].orValue("none") + string(claims.word in {"a": 1})
{"alice": "admin"}[claims.word]
claims.constructor + claims.nested.constructor
string(has(claims.toString)) + string(has(claims.nested.a.constructor))
string(timestamp(int(claims.big))) + string(int(timestamp("2024-01-02T03:04:05Z") + duration("1h")))
string(timestamp(int(claims.big)).getFullYear()) + string(duration("90m").getHours()) + string(duration("90s"))
string(claims.s < "b") + string(bytes(claims.s)) + 'it\'s' + """ "q" """ + "\u00e9\x41"
[claims.s, claims.csv]
[string(claims.s), "a"]
[dyn(claims.s), dyn("a")]
[claims.s + "x", "a"]`
  .trim()
  .split('\n');

const RICH_CLAIMS = {
  s: 'alice',
  csv: 'a,b,,c',
  wide: 'a😀b',
  cased: 'aÄKßZ\u212a',
  padded: '\u0085 \ufeffa \n',
  empty: '',
  word: 'constructor',
  badPattern: '(',
  n: 3,
  half: -2.5,
  big: 1700003600,
  tiny: 0.00001,
  huge: 1e30,
  yes: true,
  nothing: null,
  none: [],
  list: ['a', 'b', '', 'a'],
  mixed: [1, 'b'],
  objects: [{ 'first.name': 'x' }],
  nested: { a: { b: 'deep' }, 'x-y/z': 'escaped', constructor: 'inner' },
  'kubernetes.io': { namespace: 'ns', pod: { name: 'p' } },
  escaped: 'kubernetes__dot__io',
  a__b: 'underscores',
  constructor: 'outer',
};

const SHAPES = [
  undefined,
  null,
  '',
  'a',
  'a,b',
  'Zoë 山田',
  7,
  true,
  [],
  ['a', 'b', 'a'],
  ['a', ''],
  ['a', null],
  ['a', 1],
  [['a']],
  {},
];

/** Issuers under `provider`, and tokens for them by name: valid, invalid and strange. */
export function tokenCases(provider) {
  const [k1, es256, es384, es512, stranger] = [
    rsaKey(),
    createKey('es256'),
    createKey('es384', 'P-384'),
    createKey('es512', 'P-521'),
    createKey('stranger'),
  ];
  const [mislabelled, weak] = [createKey('mislabelled'), createKey('weak', 1024)];
  Object.assign(mislabelled.jwk, { use: 'enc', alg: 'ECDH-ES' });
  provider.keys = [k1, es256, es384, es512, mislabelled, weak];

  const entries = [];
  const tokens = new Map();
  const issuer = (name, entry = {}) => {
    const iss = entry.issuer?.url ?? `${provider.url}/${name}`;
    entries.push(provider.entry({ ...entry, issuer: { url: iss, ...entry.issuer } }));
    const add = (label, claims = {}, key = k1, header = {}) => {
      const token = provider.token({ iss, ...claims }, key, header);
      tokens.set(`${name}: ${label}`, token);
      return token;
    };
    const vary = (claim, values, others = {}) =>
      values.forEach((value) => add(`${claim} ${JSON.stringify(value)}`, { ...others, [claim]: value }));
    return { iss, add, vary };
  };
  const serve = (path, body, status = 200) => {
    provider.routes[path] = (_, response) =>
      response.writeHead(status, { 'content-type': 'application/json' }).end(body);
    return provider.url + path;
  };
  const now = nowSeconds();

  const plain = issuer('plain', { claimMappings: { username: { claim: 'sub', prefix: 'u:' } } });
  const valid = plain.add('valid');
  for (const claim of ['sub', 'groups', 'jti']) plain.vary(claim, SHAPES);
  plain.vary('aud', [undefined, null, '', 'K8S', ['k8s'], ['x', 'k8s'], ['x'], [], ['k8s', 1], ['k8s', null], 1]);
  plain.vary('iss', [undefined, 1, `${plain.iss}/`, plain.iss.toUpperCase(), `${provider.url}/unknown`]);
  for (const [label, exp] of Object.entries({
    absent: undefined,
    null: null,
    past: now - 2,
    zero: 0,
    negative: -1,
    fraction: now + 600.5,
    quoted: `${now + 600}`,
    word: 'soon',
    far: 32503680000,
    list: [now + 600],
  }))
    plain.add(`exp ${label}`, { exp });
  for (const [label, nbf] of Object.entries({
    past: now - 9,
    'within leeway': now + 50,
    'past leeway': now + 280,
    null: null,
    word: 'x',
  }))
    plain.add(`nbf ${label}`, { nbf });
  plain.vary('iat', [4102444800, 'x', null]);
  plain.vary('nonce', ['n', 1]);
  plain.vary('azp', ['other']);
  plain.add('reserved names', { groups: ['system:masters'], sub: 'system:admin' });
  plain.add('1,000 groups', { groups: Array.from({ length: 1000 }, (_, n) => `${n}`.padStart(36, '0')) });
  for (const alg of ['RS384', 'RS512', 'PS256', 'PS384', 'PS512', 'HS256', 'none', 'EdDSA', 'ES256', 'rs256'])
    plain.add(alg, {}, k1, { alg });
  for (const key of [es256, es384, es512, stranger, mislabelled, weak]) {
    plain.add(`key ${key.kid}`, {}, key);
    if (key !== weak) plain.add(`key ${key.kid} with no ID`, {}, key, { kid: undefined });
  }
  plain.add("another key's ID", {}, es256, { kid: 'es384' });
  plain.add('a known ID on a strange key', {}, stranger, { kid: 'es256' });
  plain.add('an embedded key', {}, stranger, { kid: undefined, jwk: stranger.jwk });
  plain.add('ES384 on P-256', {}, es256, { alg: 'ES384' });
  plain.add('typ at+jwt', {}, k1, { typ: 'at+jwt' });
  plain.add('a critical header', {}, k1, { crit: ['x'], x: 1 });
  plain.add('a numeric key ID', {}, k1, { kid: 1 });
  const [head, body, signature] = valid.split('.');
  const hs256 = `${encodePart({ alg: 'HS256', kid: 'k1' })}.${body}`;
  const json = JSON.stringify(provider.claims({ iss: plain.iss })).slice(0, -1);
  for (const [label, token] of Object.entries({
    unsigned: `${encodePart({ alg: 'none' })}.${body}.`,
    'HMAC with the public key': `${hs256}.${createHmac('sha256', k1.jwk.n).update(hs256).digest('base64url')}`,
    'no signature': `${head}.${body}.`,
    'a cut signature': valid.slice(0, -4),
    'a changed payload': `${head}.${encodePart(provider.claims({ iss: plain.iss, sub: 'root' }))}.${signature}`,
    'a junk header': `junk.${body}.${signature}`,
    'a padded payload': `${head}.${body}==.${signature}`,
    'two parts': `${head}.${body}`,
    'four parts': `${valid}.x`,
    'JSON serialization': JSON.stringify({ protected: head, payload: body, signature }),
    'a list for a payload': signJwt('[]', k1),
    'a repeated claim': signJwt(`${json},"sub":"second"}`, k1),
    'a claim named __proto__': signJwt(`${json},"__proto__":{"groups":["x"]}}`, k1),
    'a claim named EXP': signJwt(`${json},"EXP":1}`, k1),
    junk: 'junk',
  }))
    tokens.set(`plain: ${label}`, token);

  issuer('bare').vary('sub', ['', 'system:admin']);
  const email = issuer('email', { claimMappings: { username: { claim: 'email', prefix: '' }, uid: { claim: 'a.b' } } });
  email.vary('email_verified', [undefined, true, false, 'true', 'false', null, 1], { email: 'a@x.test', 'a.b': 'id' });
  email.vary('a.b', SHAPES, { email: 'a@x.test', a: { b: 'nested' } });
  email.add('no email');

  const audiences = issuer('audiences', { issuer: { audiences: ['a', 'b'], audienceMatchPolicy: 'MatchAny' } });
  audiences.vary('aud', ['a', 'b', ['c', 'b'], 'k8s']);

  const mapped = issuer('mapped', {
    claimMappings: {
      username: { expression: 'claims.u' },
      groups: { expression: 'claims.g' },
      uid: { expression: 'claims.i' },
      extra: [{ key: 'example.com/e', valueExpression: 'claims.e' }],
    },
  });
  for (const claim of ['u', 'g', 'i', 'e'])
    mapped.vary(claim, SHAPES, { u: 'ann', g: ['dev'], i: '1', e: 'x', jti: 'j' });

  issuer('split', { claimMappings: { groups: { expression: 'claims.roles.split(",")' } } }).add('alone', {
    roles: 'a,b',
  });

  const rules = issuer('rules', {
    claimValidationRules: [
      { claim: 'hd', requiredValue: 'example.com' },
      { claim: 'blank' },
      { expression: 'claims.exp - claims.nbf <= 86400', message: 'too long' },
      { expression: 'claims.?email_verified.orValue(true) == true' },
    ],
    userValidationRules: [
      { expression: '!user.username.startsWith("system:")' },
      { expression: 'user.groups.all(g, !g.startsWith("oidc:system:"))' },
      { expression: 'user.extra[?"authentication.kubernetes.io/credential-id"][0].orValue("") != "JTI=revoked"' },
      {
        expression:
          '!has(user.extra.authentication__dot__kubernetes__dot__io__slash__credential__dash__id) || user.username != "no-jti"',
      },
      { expression: 'user.uid == "" && !("system:authenticated" in user.groups)' },
    ],
  });
  const good = { hd: 'example.com', blank: '', nbf: now };
  rules.vary('hd', ['example.com', 'Example.com', undefined, null, true, ['example.com']], good);
  rules.vary('blank', [undefined, null, 'x'], good);
  rules.vary('nbf', [0, undefined], good);
  rules.vary('email_verified', [true, false, 'true', null], good);
  rules.vary('sub', ['system:x', 'no-jti'], { ...good, jti: 'j' });
  rules.vary('groups', [['a'], ['a', 'system:b']], good);
  rules.vary('jti', ['fine', 'revoked'], good);

  const presence = issuer('presence', {
    userValidationRules: [{ expression: 'has(user.groups)' }, { expression: 'has(user.uid)' }],
  });
  presence.vary('groups', [undefined, ['a']]);

  const cel = issuer('cel', {
    claimMappings: {
      extra: EXPRESSIONS.map((text, n) => ({
        key: `example.com/${n}`,
        valueExpression: `claims.pick == ${n} ? dyn(${text}) : dyn("")`,
      })),
    },
  });
  EXPRESSIONS.forEach((text, pick) => cel.add(text, { ...RICH_CLAIMS, pick }));

  // The discovery URL keeps both verifiers on loopback.
  const discoveryURL = serve('/google', JSON.stringify({ issuer: GOOGLE, jwks_uri: `${provider.url}/keys` }));
  issuer('google', { issuer: { url: GOOGLE, discoveryURL } }).vary('iss', [
    GOOGLE,
    'accounts.google.com',
    `${GOOGLE}/`,
  ]);
  serve(
    '/slash/.well-known/openid-configuration',
    JSON.stringify({ issuer: `${provider.url}/slash/`, jwks_uri: `${provider.url}/moved` }),
  );
  provider.routes['/moved'] = (_, response) => response.writeHead(302, { location: '/keys' }).end();
  const slash = issuer('slash', { issuer: { url: `${provider.url}/slash/` } });
  slash.add('with the slash');
  slash.add('without it', { iss: `${provider.url}/slash` });

  const remote = issuer('distributed');
  const pointer = (source, name = 'src') => ({ _claim_names: { groups: name }, _claim_sources: { src: source } });
  const answer = (claims, key = k1) => provider.token({ iss: remote.iss, groups: ['far'], ...claims }, key);
  for (const [label, [text, status]] of Object.entries({
    good: [answer()],
    'with a newline': [`${answer()}\n`],
    'of another issuer': [answer({ iss: `${provider.url}/claims` })],
    'one group': [answer({ groups: 'far' })],
    'no claim': [answer({ groups: undefined })],
    expired: [answer({ exp: 1 })],
    'another audience': [answer({ aud: 'x' })],
    forged: [answer({}, { ...stranger, kid: 'es256' })],
    JSON: ['{"groups":["far"]}'],
    401: [answer(), 401],
    500: [answer(), 500],
  }))
    remote.add(label, pointer({ endpoint: serve(`/claims-${tokens.size}`, text, status) }));
  provider.routes['/guarded'] = (request, response) =>
    response.writeHead(request.headers.authorization === 'Bearer secret' ? 200 : 401).end(answer());
  for (const access_token of ['secret', 'wrong'])
    remote.add(`bearer ${access_token}`, pointer({ endpoint: `${provider.url}/guarded`, access_token }));
  remote.add('present anyway', { ...pointer({ endpoint: `${provider.url}/guarded` }), groups: ['near'] });
  remote.add('aggregated', pointer({ JWT: answer() }));
  remote.add('dangling', pointer({}, 'other'));
  remote.add('dangling beside groups', { ...pointer({}, 'other'), groups: ['near'] });
  remote.add('no sources', { _claim_names: {} });
  remote.add('another claim', {
    _claim_names: { roles: 'src' },
    _claim_sources: { src: { endpoint: `${provider.url}/guarded` } },
  });
  remote.add('malformed names', { _claim_names: ['groups'] });

  return { entries, tokens };
}
