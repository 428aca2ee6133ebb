# The bridge's base user creates its controllers' accounts. Each controller's file lets it get that account's tokens.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-auth-bridge
  namespace: kube-auth-bridge
rules:
  - apiGroups: ['']
    resources: [serviceaccounts]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-auth-bridge
  namespace: kube-auth-bridge
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'kube-auth-bridge' }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: User, name: 'system:kube-auth-bridge' }
---
# It verifies each token before a controller uses it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-auth-bridge
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-auth-bridge
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'kube-auth-bridge' }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: User, name: 'system:kube-auth-bridge' }
