# The plugin as a Deployment, over mutual TLS. Its endpoint is dns:///mine.kube-auth-bridge.svc.cluster.local:8443.
# It needs the Secret "mine-tls", with tls.crt, tls.key and ca.crt, the CA of the bridge's client certificate.
apiVersion: v1
kind: Service
metadata: { name: mine, namespace: kube-auth-bridge }
spec:
  # Headless, so that the bridge follows the health of each replica.
  clusterIP: None
  selector: { app: mine }
  ports: [{ name: grpc, port: 8443 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: mine, namespace: kube-auth-bridge }
spec:
  replicas: 2
  selector: { matchLabels: { app: mine } }
  # The bridge must have found a new replica in DNS before the last old one goes.
  minReadySeconds: 45
  template:
    metadata: { labels: { app: mine } }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, fsGroup: 65532, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: plugin
          image: localhost/my-plugin:0.1.0
          args: ['0.0.0.0:8443']
          env:
            - { name: TLS_DIR, value: /etc/tls }
          # The kubelet's gRPC probe cannot present a client certificate.
          readinessProbe: { tcpSocket: { port: 8443 }, periodSeconds: 2 }
          resources: { requests: { cpu: 50m, memory: 64Mi }, limits: { memory: 256Mi } }
          securityContext:
            { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: tls, mountPath: /etc/tls, readOnly: true }]
      volumes: [{ name: tls, secret: { secretName: mine-tls, defaultMode: 288 } }]
