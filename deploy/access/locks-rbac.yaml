# For the locks built-in. It deletes only the locks that expired 30 days ago.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-auth-bridge:locks
rules:
  - apiGroups: [kube-auth-bridge.io]
    resources: [accesslocks]
    verbs: [list, watch, delete]
  - apiGroups: [kube-auth-bridge.io]
    resources: [accesslocks/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-auth-bridge:locks
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'kube-auth-bridge:locks' }
subjects:
  - { kind: ServiceAccount, name: locks, namespace: kube-auth-bridge }
---
# The bridge's base user may get tokens for this controller's account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-auth-bridge:locks:token
  namespace: kube-auth-bridge
rules:
  - apiGroups: ['']
    resources: [serviceaccounts]
    resourceNames: [locks]
    verbs: [get]
  - apiGroups: ['']
    resources: [serviceaccounts/token]
    resourceNames: [locks]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-auth-bridge:locks:token
  namespace: kube-auth-bridge
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'kube-auth-bridge:locks:token' }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: User, name: 'system:kube-auth-bridge' }
