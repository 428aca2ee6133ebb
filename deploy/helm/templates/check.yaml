{{- /* "helm upgrade --reuse-values" brings no new defaults, and the check has to run then too. */}}
{{- $check := .Values.check | default dict }}
{{- if dig "enabled" true $check }}
{{- $name := printf "%s-check" (include "bridge.name" . | trunc 57 | trimSuffix "-") }}
{{- /* A rollback is checked too, since the revision before this one may be one that the check refused. */}}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade,pre-rollback" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $labels := dict "app.kubernetes.io/name" "kube-auth-bridge-check" "app.kubernetes.io/instance" .Release.Name }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels "annotations" $hook }}
{{- $manifests := list }}
{{- range list "config.yaml" "controllers.yaml" "deployment.yaml" "rbac.yaml" }}
{{- $manifests = append $manifests (include (printf "%s/%s" $.Template.BasePath .) $) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{ mergeOverwrite (deepCopy $metadata) (dict "annotations" (dict "helm.sh/hook-weight" "-1")) | toJson }}
data:
  manifests.yaml: {{ join "\n---\n" $manifests | toJson }}
---
apiVersion: batch/v1
kind: Job
metadata: {{ toJson $metadata }}
spec:
  backoffLimit: 0
  template:
    metadata:
      # A mesh's sidecar would keep the Job from ever ending.
      labels: {{ merge (dict "sidecar.istio.io/inject" "false") $labels | toJson }}
      annotations: { linkerd.io/inject: disabled }
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      {{- include "bridge.podSettings" . | nindent 6 }}
      containers:
        - name: check
          {{- include "bridge.image" . | nindent 10 }}
          args: [check, --manifests, /manifests/manifests.yaml{{ if $check.strict }}, --strict{{ end }}]
          resources: {{ toJson .Values.resources }}
          securityContext: {{ include "bridge.containerSecurity" . }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: manifests, mountPath: /manifests, readOnly: true }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: manifests, configMap: { name: {{ toJson $name }} } }
        - { name: scratch, emptyDir: {} }
{{- end }}
