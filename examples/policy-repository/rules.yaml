rules:
  - effect: deny
    groups: [developers]
    actions: [read]
    apiGroups: ['']
    resources: [secrets]
    namespaces: [production]
    reason: developers may not read production's secrets
