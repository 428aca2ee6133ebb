{{- define "bridge.name" -}}
{{ printf "%s-proxy" .Release.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "bridge.selector" -}}
app.kubernetes.io/name: kube-auth-bridge-proxy
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "bridge.metadata" -}}
name: {{ include "bridge.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "bridge.selector" . | nindent 2 }}
{{- end }}
