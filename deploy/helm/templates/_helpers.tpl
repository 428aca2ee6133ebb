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

{{- define "bridge.clusterName" -}}
{{ printf "%s:%s" .Release.Namespace (include "bridge.name" .) }}
{{- end }}

{{- define "bridge.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "bridge.podSettings" -}}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
securityContext:
  { runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: { type: RuntimeDefault } }
{{- end }}

{{- define "bridge.containerSecurity" -}}
{ readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
{{- end }}

{{- define "bridge.hasFolders" -}}
{{ if keys (.Values.files | default dict) | join " " | contains "/" }}true{{ end }}
{{- end }}

{{/* A ConfigMap's keys have no folders. */}}
{{- define "bridge.fileKey" -}}
{{ if contains "/" . }}{{ replace "/" "-" . | trunc -200 | trimAll "." }}.{{ sha256sum . | trunc 16 }}{{ else }}{{ . }}{{ end }}
{{- end }}

{{/*
With folders, a pod gets only the files that its own spec lists. An old pod would see a rule leave one file, and never
get the new file. So each list of files has a ConfigMap of its own, and the old pods keep the whole old policy.
*/}}
{{- define "bridge.configName" -}}
{{ include "bridge.name" . }}
{{- if include "bridge.hasFolders" . }}-{{ keys .Values.files | sortAlpha | join " " | sha256sum | trunc 16 }}{{ end }}
{{- end }}

{{/* A duration in whole seconds, rounded up. */}}
{{- define "bridge.seconds" -}}
{{ toDate "2006-01-02Z07:00" "1970-01-01Z" | dateModify (toString .) | dateModify "999ms" | unixEpoch }}
{{- end }}

{{/* After its delay the proxy gives ordinary requests 20 s. The last 5 s are for writing out the logs. */}}
{{- define "bridge.graceSeconds" -}}
{{- $proxy := .Values.config.proxy | default dict }}
{{- $delay := include "bridge.seconds" ($proxy.shutdownDelay | default 0) }}
{{- max (add $delay 20) (include "bridge.seconds" ($proxy.drain | default 0)) | add 5 }}
{{- end }}
