{{- $clusterWide := include "bridge.clusterName" . | quote }}
# Whoever can read this account's token or run a pod in its namespace can become anyone.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "bridge.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccountAnnotations }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterWide }}
rules:
  - { apiGroups: [''], resources: [users, groups, serviceaccounts], verbs: [impersonate] }
  # RBAC has no wildcard for userextras/KEY, and any key may come with a login.
  - { apiGroups: [authentication.k8s.io], resources: ['*'], verbs: [impersonate] }
  - { apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create] }
  - { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterWide }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterWide }} }
subjects:
  - { kind: ServiceAccount, name: {{ include "bridge.name" . | quote }}, namespace: {{ .Release.Namespace | quote }} }
