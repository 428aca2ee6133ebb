cases:
  - name: a member sees the team's pods
    user: dev-user
    groups: ['team:blue']
    resource: { verb: list, resource: pods, namespace: blue }
    expect: allow
  - name: but not another team's
    user: dev-user
    groups: ['team:blue']
    resource: { verb: list, resource: pods, namespace: red }
    expect: no_opinion
  - name: and no secrets
    user: dev-user
    groups: ['team:blue']
    resource: { verb: list, resource: secrets, namespace: blue }
    expect: no_opinion
  - name: nobody deletes prod
    user: dev-user
    resource: { verb: delete, resource: namespaces, name: prod }
    expect: deny
