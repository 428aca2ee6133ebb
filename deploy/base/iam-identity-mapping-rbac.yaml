# For the CRD back end of the aws-iam built-in.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-auth-bridge:iam-identity-mapping
rules:
  - apiGroups: [iamauthenticator.k8s.aws]
    resources: [iamidentitymappings]
    verbs: [list, watch]
  - apiGroups: [iamauthenticator.k8s.aws]
    resources: [iamidentitymappings/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-auth-bridge:iam-identity-mapping
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'kube-auth-bridge:iam-identity-mapping' }
subjects:
  - { kind: ServiceAccount, name: iam-identity-mapping, namespace: kube-auth-bridge }
---
# Events about cluster-scoped objects are kept in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-auth-bridge:iam-identity-mapping:events
  namespace: default
rules:
  - apiGroups: ['']
    resources: [events]
    verbs: [create, get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-auth-bridge:iam-identity-mapping:events
  namespace: default
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'kube-auth-bridge:iam-identity-mapping:events' }
subjects:
  - { kind: ServiceAccount, name: iam-identity-mapping, namespace: kube-auth-bridge }
---
# The bridge's base user may get tokens for this controller's account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-auth-bridge:iam-identity-mapping:token
  namespace: kube-auth-bridge
rules:
  - apiGroups: ['']
    resources: [serviceaccounts]
    resourceNames: [iam-identity-mapping]
    verbs: [get]
  - apiGroups: ['']
    resources: [serviceaccounts/token]
    resourceNames: [iam-identity-mapping]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-auth-bridge:iam-identity-mapping:token
  namespace: kube-auth-bridge
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'kube-auth-bridge:iam-identity-mapping:token' }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: User, name: 'system:kube-auth-bridge' }
