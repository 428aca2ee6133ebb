# For the grants built-in. It can neither ask for access nor approve it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-auth-bridge:grants
rules:
  - apiGroups: [kube-auth-bridge.io]
    resources: [accessrequests]
    verbs: [list, watch, patch, delete]
  - apiGroups: [kube-auth-bridge.io]
    resources: [accessrequests/status]
    verbs: [patch]
  - apiGroups: [kube-auth-bridge.io]
    resources: [accessapprovals]
    verbs: [list, watch, delete]
  # The admission policy asks for this verb before it lets an old decision be deleted.
  - apiGroups: [kube-auth-bridge.io]
    resources: [accessroles]
    verbs: [clean-up]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [kube-auth-bridge-access-v1]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-auth-bridge:grants
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'kube-auth-bridge:grants' }
subjects:
  - { kind: ServiceAccount, name: grants, namespace: kube-auth-bridge }
---
# The bridge's base user may get tokens for this controller's account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-auth-bridge:grants:token
  namespace: kube-auth-bridge
rules:
  - apiGroups: ['']
    resources: [serviceaccounts]
    resourceNames: [grants]
    verbs: [get]
  - apiGroups: ['']
    resources: [serviceaccounts/token]
    resourceNames: [grants]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-auth-bridge:grants:token
  namespace: kube-auth-bridge
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'kube-auth-bridge:grants:token' }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: User, name: 'system:kube-auth-bridge' }
---
# Events about objects with no namespace go to "default".
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-auth-bridge:grants:events
  namespace: default
rules:
  - apiGroups: ['']
    resources: [events]
    verbs: [create, get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-auth-bridge:grants:events
  namespace: default
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'kube-auth-bridge:grants:events' }
subjects:
  - { kind: ServiceAccount, name: grants, namespace: kube-auth-bridge }
---
# Bind this to those who ask or approve. Alone it allows neither: that takes a verb on accessroles.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-auth-bridge-access-user
rules:
  - apiGroups: [kube-auth-bridge.io]
    resources: [accessrequests, accessapprovals]
    verbs: [create, get, list, watch]
