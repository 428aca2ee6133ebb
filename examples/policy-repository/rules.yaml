rules:
  - effect: deny
    groups: [developers]
    actions: [read, write]
    apiGroups: ['']
    resources: [secrets]
    namespaces: [production]
    reason: developers may not touch production's secrets
