# A plugin that scales as a Deployment, reached over mutual TLS. docs/operators/install.md says how the bridge finds it.
# It needs the Secret "policy-tls", with tls.crt (for policy.kube-auth-bridge.svc), tls.key and ca.crt.
apiVersion: v1
kind: Service
metadata: { name: policy, namespace: kube-auth-bridge }
spec:
  # Headless, so that the bridge has a connection, a health check and a Watch for each replica.
  clusterIP: None
  selector: { app: policy }
  ports: [{ name: grpc, port: 8443 }]
---
apiVersion: v1
kind: ConfigMap
metadata: { name: policy, namespace: kube-auth-bridge }
data:
  config.yaml: 'rules: rules.yaml'
  rules.yaml: 'rules: []'
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: policy, namespace: kube-auth-bridge }
spec:
  replicas: 2
  selector: { matchLabels: { app: policy } }
  # The bridge looks the name up every five seconds, and must know a new replica before the last old one goes.
  minReadySeconds: 45
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } }
  template:
    metadata: { labels: { app: policy } }
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-cluster-critical
      securityContext:
        { runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: { type: RuntimeDefault } }
      topologySpreadConstraints:
        - {
            maxSkew: 1,
            topologyKey: kubernetes.io/hostname,
            whenUnsatisfiable: ScheduleAnyway,
            labelSelector: { matchLabels: { app: policy } },
          }
      containers:
        - name: plugin
          # Any node may run it, so push the image of deploy/Dockerfile to a registry that they all reach, and name it here.
          image: registry.example.com/kube-auth-bridge:0.3.0
          args:
            - plugin
            - serve
            - static
            - --config=/etc/plugin/config.yaml
            - '--listen=[::]:8443'
            - --tls-cert=/etc/tls/tls.crt
            - --tls-key=/etc/tls/tls.key
            - --tls-client-ca=/etc/tls/ca.crt
          ports: [{ name: grpc, containerPort: 8443 }]
          # The kubelet's gRPC probe cannot present a client certificate.
          readinessProbe: { tcpSocket: { port: grpc }, periodSeconds: 2 }
          resources: { requests: { cpu: 100m, memory: 128Mi }, limits: { memory: 512Mi } }
          securityContext:
            { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: config, mountPath: /etc/plugin, readOnly: true }
            - { name: tls, mountPath: /etc/tls, readOnly: true }
      volumes:
        - { name: config, configMap: { name: policy } }
        - { name: tls, secret: { secretName: policy-tls, defaultMode: 288 } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: policy, namespace: kube-auth-bridge }
spec:
  minAvailable: 1
  selector: { matchLabels: { app: policy } }
