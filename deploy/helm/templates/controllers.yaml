{{- $kubernetes := .Values.config.kubernetes | default dict }}
{{- if and .Values.controllers (or $kubernetes.kubeconfig $kubernetes.serviceAccountNamespace) }}
{{- fail "controllers gives rights to the pod's own account, which config.kubernetes tells them not to use; remove one of the two" }}
{{- end }}
{{- range $controller := .Values.controllers }}
{{- range ($.Files.Get (printf "generated/%s.yaml" $controller) | fromYaml).objects }}
{{- $isOurs := true }}
{{- if not (contains "PREFIX" .metadata.name) }}
{{- /* Releases share the objects with fixed names. Deleting a CRD would also delete its objects, which are policy. */}}
{{- $_ := set .metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- /* Helm refuses to take over an object that something else installed, so that one stays as it is. */}}
{{- with lookup .apiVersion .kind "" .metadata.name }}
{{- $annotations := .metadata.annotations | default dict }}
{{- $owner := list (get $annotations "meta.helm.sh/release-namespace") (get $annotations "meta.helm.sh/release-name") }}
{{- $isOurs = deepEqual $owner (list $.Release.Namespace $.Release.Name) }}
{{- end }}
{{- else }}
{{- $_ := set .metadata "name" (replace "PREFIX" (include "bridge.clusterName" $) .metadata.name) }}
{{- end }}
{{- if .roleRef }}
{{- $_ := set .roleRef "name" .metadata.name }}
{{- $_ := set . "subjects" (list (dict "kind" "ServiceAccount" "name" (include "bridge.name" $) "namespace" $.Release.Namespace)) }}
{{- end }}
{{- if $isOurs }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}
