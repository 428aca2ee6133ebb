{{- $sockets := dict "name" "plugin-sockets" "mountPath" "/run/kube-auth-bridge" }}
{{- $confined := include "bridge.containerSecurity" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "bridge.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels: {{- include "bridge.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "bridge.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ include "bridge.name" . | quote }}
      # The token can become anyone, so it is mounted by hand, in the bridge's container alone.
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ include "bridge.graceSeconds" . }}
      {{- include "bridge.podSettings" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "bridge.selector" . | nindent 14 }}
      {{- with .Values.sidecars }}
      # As restartable init containers, plugins start before the bridge and stop only after it has drained.
      initContainers:
        {{- range . }}
        {{- $own := dict "restartPolicy" "Always" "volumeMounts" (append (.volumeMounts | default list) $sockets) }}
        - {{ mergeOverwrite (dict "securityContext" (deepCopy $confined)) (deepCopy .) $own | toJson }}
        {{- end }}
      {{- end }}
      containers:
        - name: bridge
          {{- include "bridge.image" . | nindent 10 }}
          args: [serve, --config, /etc/kube-auth-bridge/bridge.yaml]
          env: {{ toJson .Values.env }}
          ports:
            - { name: https, containerPort: 8443 }
            - { name: probes, containerPort: 8444 }
          startupProbe: { httpGet: { port: probes, path: /livez }, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 120 }
          livenessProbe: { httpGet: { port: probes, path: /livez }, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { port: probes, path: /readyz/serving }, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 2 }
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson $confined }}
          volumeMounts:
            - { name: config, mountPath: /etc/kube-auth-bridge, readOnly: true }
            - { name: tls, mountPath: /etc/tls, readOnly: true }
            - { name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true }
            - { name: admin, mountPath: /run/admin }
            {{- range append .Values.extraVolumeMounts $sockets }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "bridge.configName" . | quote }}
            {{- if include "bridge.hasFolders" . }}
            items:
              - { key: bridge.yaml, path: bridge.yaml }
              {{- range $path, $_ := .Values.files }}
              - { key: {{ include "bridge.fileKey" $path | toJson }}, path: {{ toJson $path }} }
              {{- end }}
            {{- else }}
            # Left out, an earlier list could outlive a rollback, since Helm compares with a revision that may have failed.
            items: []
            {{- end }}
        - { name: tls, secret: { secretName: {{ .Values.tls.secretName | quote }} } }
        - { name: admin, emptyDir: {} }
        - { name: plugin-sockets, emptyDir: {} }
        - name: account
          projected:
            sources:
              - serviceAccountToken: { path: token, expirationSeconds: 3600 }
              - configMap: { name: kube-root-ca.crt, items: [{ key: ca.crt, path: ca.crt }] }
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
