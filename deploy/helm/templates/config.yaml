{{- $proxy := dict "listen" "[::]:8443" "tls" (dict "cert" "/etc/tls/tls.crt" "key" "/etc/tls/tls.key") }}
{{- $fixed := dict "version" 1 "proxy" $proxy "probes" (dict "listen" "[::]:8444") "admin" (dict "socket" "/run/admin/admin.sock") }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "bridge.configName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "bridge.selector" . | nindent 4 }}
data:
  bridge.yaml: {{ mergeOverwrite (deepCopy .Values.config) $fixed | toYaml | toJson }}
  {{- range $path, $text := .Values.files }}
  {{ include "bridge.fileKey" $path | toJson }}: {{ $text | toJson }}
  {{- end }}
