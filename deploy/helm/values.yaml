# No image is published. Build deploy/Dockerfile, and push it to a registry that the cluster can reach.
image:
  repository: localhost/kube-auth-bridge
  # Empty means the chart's appVersion.
  tag: ''
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicaCount: 2

# The serving certificate, in a Secret of type kubernetes.io/tls. It reloads when it is renewed.
tls:
  secretName: kube-auth-bridge-tls
  # With an issuerRef, cert-manager writes that Secret.
  certManager:
    issuerRef: {}
    dnsNames: []

service:
  type: LoadBalancer
  port: 443
  # Local keeps each client's address, which the proxy's limits and the audit log rely on.
  externalTrafficPolicy: Local
  loadBalancerSourceRanges: []
  # TLS must end at the proxy. These keep a cloud's load balancer from cutting quiet streams.
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-connection-idle-timeout: '4000'
    service.beta.kubernetes.io/azure-load-balancer-tcp-idle-timeout: '30'

# bridge.yaml. The chart adds version, probes, admin, and the proxy's listen and tls.
config:
  proxy:
    # The pods' terminationGracePeriodSeconds follows this and drain.
    shutdownDelay: 5s
    auditLog: { file: '-' }
  decisionLog: { file: '-', include: refusals }
  plugins: {}
  authentication: []
  authorization: []

# Files that stand beside bridge.yaml, by path, such as rules.yaml or policies/prod.cedar.
# They go in a ConfigMap, so mount secrets with extraVolumes.
files: {}

# A Job that runs "check --manifests" before each install, upgrade and rollback. If it fails, Helm changes nothing.
check:
  enabled: true
  # Fail on a warning too.
  strict: false

# The controllers that config uses, for their CRDs and RBAC: locks, grants, cedar, aws-auth, iam-identity-mapping, csr-signer.
controllers: []

# A PodMonitor and a PrometheusRule with the alerts. They need the Prometheus Operator's CRDs.
monitoring:
  enabled: false
  # For both objects, so that your Prometheus selects them.
  labels: {}

# Plugins as further containers. Each gets the folder /run/kube-auth-bridge, for its socket, and no service account token.
sidecars: []

extraVolumes: []
extraVolumeMounts: []
env: []
serviceAccountAnnotations: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []

# No CPU limit: throttling would add its pauses to every request.
resources:
  requests: { cpu: 100m, memory: 192Mi }
  limits: { memory: 1Gi }
