rules:
  - effect: deny
    groups: [developers]
    verbs: ['*']
    apiGroups: ['']
    resources: [secrets]
    namespaces: [production]
    reason: developers may not touch production's secrets
