{{- $proxy := dict "listen" "0.0.0.0:8443" "tls" (dict "cert" "/etc/tls/tls.crt" "key" "/etc/tls/tls.key") }}
{{- $fixed := dict "version" 1 "proxy" $proxy "probes" (dict "listen" "0.0.0.0:8444") "admin" (dict "socket" "/run/admin/admin.sock") }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "bridge.metadata" . | nindent 2 }}
data:
  bridge.yaml: {{ mergeOverwrite (deepCopy .Values.config) $fixed | toYaml | toJson }}
  {{- range $name, $text := .Values.files }}
  {{ $name | toJson }}: {{ $text | toJson }}
  {{- end }}
