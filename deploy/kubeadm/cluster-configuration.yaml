# Merge "apiServer" into your cluster's own ClusterConfiguration.
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
apiServer:
  extraArgs:
    - name: authentication-token-webhook-config-file
      value: /etc/kubernetes/kube-auth-bridge/authn-webhook.kubeconfig
    - name: authentication-token-webhook-version
      value: v1
    - name: authentication-token-webhook-cache-ttl
      value: 5s
    - name: authorization-config
      value: /etc/kubernetes/kube-auth-bridge/authorization-config.yaml
  extraVolumes:
    - name: kube-auth-bridge
      hostPath: /etc/kubernetes/kube-auth-bridge
      mountPath: /etc/kubernetes/kube-auth-bridge
      readOnly: true
      pathType: Directory
