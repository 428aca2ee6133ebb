cases:
  - name: a developer may not exec in prod
    user: dev-user
    resource: { verb: get, resource: pods, subresource: exec, namespace: prod, name: web }
    expect: deny
    reason: only on-call
  - name: on-call is left to RBAC
    user: dev-user
    groups: [on-call]
    resource: { verb: create, resource: pods, subresource: exec, namespace: prod, name: web }
    expect: no_opinion
