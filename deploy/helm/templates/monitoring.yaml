{{- $monitoring := .Values.monitoring | default dict }}
{{- if $monitoring.enabled }}
{{- $labels := merge (include "bridge.selector" . | fromYaml) ($monitoring.labels | default dict) }}
{{- $metadata := dict "name" (include "bridge.name" .) "namespace" .Release.Namespace "labels" $labels }}
{{- /* Each release is a job of its own, since the alerts expect the bridges of one job to share a policy. */}}
{{- $job := printf "%s/%s" .Release.Namespace (include "bridge.name" .) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchLabels: {{- include "bridge.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: probes
      path: /metrics
      relabelings: [{ action: replace, targetLabel: job, replacement: {{ toJson $job }} }]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
{{- $alerts := .Files.Get "generated/alerts.yaml" | fromYaml }}
{{- range $alerts.groups }}
{{- range .rules }}
{{- /* Each series is narrowed to this release's job, so that two releases do not raise each other's alerts. */}}
{{- $expression := regexReplaceAll `job="kube-auth-bridge",? ?` .expr "" }}
{{- $expression = regexReplaceAll `\b(up|kube_auth_bridge_\w+)\b(\{([^}]*)\})?` $expression (printf `${1}{job=%q,${3}}` $job) }}
{{- $_ := set . "expr" (replace ",}" "}" $expression) }}
{{- end }}
{{- end }}
spec: {{- toYaml $alerts | nindent 2 }}
{{- end }}
