# For the signing section. It can sign nothing until you grant "sign" on your signer names: see docs/operators/signing.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-auth-bridge:csr-signer
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-auth-bridge:csr-signer
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'kube-auth-bridge:csr-signer' }
subjects:
  - { kind: ServiceAccount, name: csr-signer, namespace: kube-auth-bridge }
---
# Events about cluster-scoped objects are kept in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-auth-bridge:csr-signer:events
  namespace: default
rules:
  - apiGroups: ['']
    resources: [events]
    verbs: [create, get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-auth-bridge:csr-signer:events
  namespace: default
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'kube-auth-bridge:csr-signer:events' }
subjects:
  - { kind: ServiceAccount, name: csr-signer, namespace: kube-auth-bridge }
---
# The bridge's base user may get tokens for this controller's account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-auth-bridge:csr-signer:token
  namespace: kube-auth-bridge
rules:
  - apiGroups: ['']
    resources: [serviceaccounts]
    resourceNames: [csr-signer]
    verbs: [get]
  - apiGroups: ['']
    resources: [serviceaccounts/token]
    resourceNames: [csr-signer]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-auth-bridge:csr-signer:token
  namespace: kube-auth-bridge
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'kube-auth-bridge:csr-signer:token' }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: User, name: 'system:kube-auth-bridge' }
