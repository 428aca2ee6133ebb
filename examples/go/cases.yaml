cases:
  - name: a developer may not delete a namespace
    user: dev-user
    resource: { verb: delete, resource: namespaces, name: prod }
    expect: deny
    reason: only the platform group
  - name: the platform group is left to RBAC
    user: dev-user
    groups: [platform]
    resource: { verb: delete, resource: namespaces, name: prod }
    expect: no_opinion
