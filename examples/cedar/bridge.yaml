# Copy this folder over one that init wrote: see docs/policy/cedar.md.
version: 1
server:
  listen: 127.0.0.1:9443
  tls: { cert: pki/server.crt, key: pki/server.key, clientCA: pki/ca.crt }
plugins:
  policy: { builtin: cedar, config: { stores: [{ directory: policies }] } }
authentication: []
authorization:
  - { plugin: policy }
