import { authenticationConfig } from '../../support/oidc-provider.js';

/**
 * Configurations, each with the field that an error must name, or with none if it loads. Every address is under
 * `provider`. kube-apiserver is held to the same list.
 */
export function configCases(provider) {
  const { url } = provider;
  const one = (entry) => authenticationConfig(provider.entry(entry));
  const issuer = (fields) => one({ issuer: fields });
  const mappings = (claimMappings) => one({ claimMappings });
  const username = (expression) => mappings({ username: { expression } });
  const claimRules = (...claimValidationRules) => one({ claimValidationRules });
  const userRule = (expression) => one({ userValidationRules: [{ expression }] });
  const extra = (...keys) => mappings({ extra: keys.map((key) => ({ key, valueExpression: 'claims.sub' })) });
  const many = (length) =>
    authenticationConfig(...Array.from({ length }, (_, n) => provider.entry({ issuer: { url: `${url}/${n}` } })));
  const verified = 'claims.?email_verified.orValue(true) == true';
  const [I, M, C, U] = ['issuer', 'claimMappings', 'claimValidationRules', 'userValidationRules'].map(
    (field) => `jwt[0].${field}`,
  );

  return [
    ['v1beta1', { ...one(), apiVersion: 'apiserver.config.k8s.io/v1beta1' }],
    ['v1alpha1', { ...one(), apiVersion: 'apiserver.config.k8s.io/v1alpha1' }],
    ['no issuer', authenticationConfig()],
    ['64 issuers', many(64)],
    ['nulls', one({ claimValidationRules: null, claimMappings: { groups: null, uid: { claim: null } } })],
    ['anonymous', { ...one(), anonymous: { enabled: true, conditions: [{ path: '/livez' }] } }],
    ['groups with a prefix alone', mappings({ groups: { prefix: 'x' } })],
    [
      'an email that a rule verifies',
      one({
        claimMappings: { username: { expression: 'claims.email' } },
        claimValidationRules: [{ expression: verified }],
      }),
    ],
    ['an email by index', username('claims["email"]')],
    ['an extra key with punctuation', extra("a-b.example.com/x/y_~%!$&'()*+,;=:")],
    ['a mapping of the wrong type', username('1')],

    ['an unknown version', { ...one(), apiVersion: 'apiserver.config.k8s.io/v2' }, 'apiVersion'],
    ['an unknown field', issuer({ audience: 'k8s' }), 'audience'],
    ['a number for a string', claimRules({ claim: 'a', requiredValue: 1 }), 'requiredValue'],
    ['65 issuers', many(65), 'jwt'],
    [
      'conditions while disabled',
      { ...one(), anonymous: { enabled: false, conditions: [{ path: '/' }] } },
      'anonymous.conditions',
    ],
    ['no URL', issuer({ url: undefined }), `${I}.url`],
    ['http', issuer({ url: url.replace('https', 'http') }), `${I}.url`],
    ['userinfo', issuer({ url: url.replace('//', '//a:b@') }), `${I}.url`],
    ['a query', issuer({ url: `${url}?a=b` }), `${I}.url`],
    ['a fragment', issuer({ discoveryURL: `${url}/d#a` }), `${I}.discoveryURL`],
    ['a repeated URL', authenticationConfig(provider.entry(), provider.entry()), 'jwt[1].issuer.url'],
    ['discovery at the URL', issuer({ discoveryURL: `${url}/` }), `${I}.discoveryURL`],
    [
      'a repeated discovery URL',
      authenticationConfig(
        ...['a', 'b'].map((path) => provider.entry({ issuer: { url: `${url}/${path}`, discoveryURL: `${url}/d` } })),
      ),
      'jwt[1].issuer.discoveryURL',
    ],
    ['a path for a CA', issuer({ certificateAuthority: '/etc/ca.crt' }), `${I}.certificateAuthority`],
    ['no audience', issuer({ audiences: [] }), `${I}.audiences`],
    ['an empty audience', issuer({ audiences: [''] }), `${I}.audiences[0]`],
    ['a repeated audience', issuer({ audiences: ['a', 'a'], audienceMatchPolicy: 'MatchAny' }), `${I}.audiences[1]`],
    ['two audiences and no policy', issuer({ audiences: ['a', 'b'] }), `${I}.audienceMatchPolicy`],
    ['an unknown policy', issuer({ audienceMatchPolicy: 'MatchAll' }), `${I}.audienceMatchPolicy`],
    ['an unknown egress', issuer({ egressSelectorType: 'etcd' }), `${I}.egressSelectorType`],
    ['no username', mappings({ username: undefined }), `${M}.username`],
    ['a claim with no prefix', mappings({ username: { claim: 'sub' } }), `${M}.username.prefix`],
    ['an expression with a prefix', mappings({ groups: { expression: 'claims.g', prefix: '' } }), `${M}.groups.prefix`],
    ['a claim and an expression', mappings({ uid: { claim: 'a', expression: 'claims.a' } }), `${M}.uid`],
    ['an unverified email', username('claims.email'), `${M}.username.expression`],
    ['an unverified optional email', username('claims.?email.orValue("x")'), `${M}.username.expression`],
    ['bad syntax', username('claims.sub +'), `${M}.username.expression`],
    ['an unknown variable', username('user.username'), `${M}.username.expression`],
    ['an unknown function', username('claims.sub.shout()'), `${M}.username.expression`],
    ['cel.bind', username('cel.bind(a, claims.sub, a)'), `${M}.username.expression`],
    ['a mixed list', mappings({ groups: { expression: '["a", 1]' } }), `${M}.groups.expression`],
    ['an extra key with no domain', extra('team'), `${M}.extra[0].key`],
    ['an extra key in capitals', extra('example.com/Team'), `${M}.extra[0].key`],
    ['a reserved extra key', extra('a.kubernetes.io/b'), `${M}.extra[0].key`],
    ['a repeated extra key', extra('a.io/b', 'a.io/b'), `${M}.extra[1].key`],
    ['an extra with no value', mappings({ extra: [{ key: 'a.io/b' }] }), `${M}.extra[0].valueExpression`],
    ['an empty claim rule', claimRules({}), `${C}[0]`],
    ['a claim with a message', claimRules({ claim: 'a', message: 'm' }), `${C}[0].message`],
    ['an expression with a value', claimRules({ expression: 'true', requiredValue: 'a' }), `${C}[0].requiredValue`],
    ['a repeated claim', claimRules({ claim: 'a' }, { claim: 'a' }), `${C}[1].claim`],
    ['a repeated expression', claimRules({ expression: 'true' }, { expression: 'true' }), `${C}[1].expression`],
    ['a rule that may be no bool', claimRules({ expression: 'claims.admin' }), `${C}[0].expression`],
    [
      'an optional that may be no bool',
      claimRules({ expression: 'claims.?admin.orValue(true)' }),
      `${C}[0].expression`,
    ],
    ['a bad pattern', claimRules({ expression: 'claims.sub.matches("(?=a)")' }), `${C}[0].expression`],
    ['a bad duration', claimRules({ expression: 'duration("1 day") > duration("1s")' }), `${C}[0].expression`],
    ['an empty user rule', userRule(''), `${U}[0].expression`],
    ['claims in a user rule', userRule('claims.sub == "a"'), `${U}[0].expression`],
    ['an unknown user field', userRule('user.name == "a"'), `${U}[0].expression`],
    ['a test for an unknown user field', userRule('has(user.name)'), `${U}[0].expression`],
    [
      'a loop over a bare claim',
      mappings({ groups: { expression: 'claims.groups.map(g, g)' } }),
      `${M}.groups.expression`,
    ],
    [
      'a list of a claim and a string',
      mappings({ groups: { expression: '[claims.sub, "a"]' } }),
      `${M}.groups.expression`,
    ],
  ];
}
