# The same file as on the control plane. The keys and tokens that it names stay there: check --offline needs neither.
version: 1
server:
  tls: { cert: pki/server.crt, key: pki/server.key, clientCA: pki/ca.crt }
plugins:
  logins: { builtin: static, config: { tokens: tokens.csv } }
  guard: { builtin: static, config: { rules: rules.yaml } }
authentication:
  - { plugin: logins }
authorization:
  - { plugin: guard, may: [deny], match: { actions: [read], apiGroups: [''], resources: [secrets] } }
