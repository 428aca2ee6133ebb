{{- if .Values.tls.certManager.issuerRef.name }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "bridge.metadata" . | nindent 2 }}
spec:
  secretName: {{ .Values.tls.secretName | quote }}
  issuerRef: {{ toJson .Values.tls.certManager.issuerRef }}
  dnsNames: {{ toJson .Values.tls.certManager.dnsNames }}
{{- end }}
