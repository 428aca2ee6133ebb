cases:
  - name: production's secrets are closed
    user: dev-user
    groups: [developers]
    resource: { verb: get, resource: secrets, namespace: production, name: db }
    expect: deny
  - name: so is a list across all namespaces
    user: dev-user
    groups: [developers]
    resource: { verb: list, resource: secrets }
    expect: deny
  - name: RBAC still opens staging's
    user: dev-user
    groups: [developers]
    resource: { verb: get, resource: secrets, namespace: staging, name: db }
    expect: allow
