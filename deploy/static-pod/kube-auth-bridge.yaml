apiVersion: v1
kind: Pod
metadata:
  name: kube-auth-bridge
  namespace: kube-system
  labels:
    component: kube-auth-bridge
    tier: control-plane
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  priority: 2000001000
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: bridge
      image: localhost/kube-auth-bridge:0.3.0
      command:
        - node
        - /app/dist/src/cli/main.js
        - serve
        - --config
        - /etc/kubernetes/kube-auth-bridge/bridge.yaml
      resources:
        requests:
          cpu: 100m
          memory: 192Mi
        limits:
          memory: 1Gi
      securityContext:
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities:
          drop:
            - ALL
      imagePullPolicy: IfNotPresent
      startupProbe:
        httpGet:
          host: 127.0.0.1
          port: 9444
          path: /livez
        periodSeconds: 1
        timeoutSeconds: 5
        failureThreshold: 120
      livenessProbe:
        httpGet:
          host: 127.0.0.1
          port: 9444
          path: /livez
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet:
          host: 127.0.0.1
          port: 9444
          path: /readyz
        periodSeconds: 2
        timeoutSeconds: 5
        failureThreshold: 2
      volumeMounts:
        - name: config
          mountPath: /etc/kubernetes/kube-auth-bridge
          readOnly: true
        - name: kube-auth-bridge-no-ca-key
          mountPath: /etc/kubernetes/kube-auth-bridge/private
          readOnly: true
        - name: run
          mountPath: /etc/kubernetes/kube-auth-bridge/run
        - name: plugin-sockets
          mountPath: /run/kube-auth-bridge
    - name: example-plugin
      image: localhost/kube-auth-bridge:0.3.0
      command:
        - node
        - /app/dist/src/cli/main.js
        - plugin
        - serve
        - static
        - --config
        - /etc/plugin/config.yaml
        - --listen
        - unix:///run/kube-auth-bridge/example.sock
      resources:
        requests:
          cpu: 100m
          memory: 192Mi
        limits:
          memory: 256Mi
      securityContext:
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities:
          drop:
            - ALL
      imagePullPolicy: IfNotPresent
      volumeMounts:
        - name: example-plugin
          mountPath: /etc/plugin
          readOnly: true
        - name: plugin-sockets
          mountPath: /run/kube-auth-bridge
  volumes:
    - name: config
      hostPath:
        path: /etc/kubernetes/kube-auth-bridge
        type: Directory
    - name: kube-auth-bridge-no-ca-key
      emptyDir: {}
    - name: run
      hostPath:
        path: /etc/kubernetes/kube-auth-bridge/run
        type: Directory
    - name: plugin-sockets
      emptyDir: {}
    - name: example-plugin
      hostPath:
        path: /etc/kubernetes/kube-auth-bridge/example-plugin
        type: Directory
