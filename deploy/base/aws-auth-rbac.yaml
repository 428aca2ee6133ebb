# For the EKSConfigMap back end of the aws-iam built-in.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-auth-bridge:aws-auth
  namespace: kube-system
rules:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [aws-auth]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-auth-bridge:aws-auth
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'kube-auth-bridge:aws-auth' }
subjects:
  - { kind: ServiceAccount, name: aws-auth, namespace: kube-auth-bridge }
---
# The bridge's base user may get tokens for this controller's account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-auth-bridge:aws-auth:token
  namespace: kube-auth-bridge
rules:
  - apiGroups: ['']
    resources: [serviceaccounts]
    resourceNames: [aws-auth]
    verbs: [get]
  - apiGroups: ['']
    resources: [serviceaccounts/token]
    resourceNames: [aws-auth]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-auth-bridge:aws-auth:token
  namespace: kube-auth-bridge
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'kube-auth-bridge:aws-auth:token' }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: User, name: 'system:kube-auth-bridge' }
