# Adds the plugin to the bridge's static pod. In the bridge's folder on a control-plane node:
#   kubectl patch --local -f static-pod.yaml --patch-file sidecar-patch.yaml -o yaml
# Its endpoint is then unix:///run/kube-auth-bridge/mine.sock.
spec:
  containers:
    - name: bridge
      volumeMounts: [{ name: plugin-sockets, mountPath: /run/kube-auth-bridge }]
    - name: mine
      image: localhost/my-plugin:0.1.0
      args: ['unix:///run/kube-auth-bridge/mine.sock']
      resources: { requests: { cpu: 50m, memory: 64Mi }, limits: { memory: 256Mi } }
      securityContext: { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
      volumeMounts: [{ name: plugin-sockets, mountPath: /run/kube-auth-bridge }]
  volumes: [{ name: plugin-sockets, emptyDir: {} }]
