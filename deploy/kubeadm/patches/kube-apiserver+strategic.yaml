# Hides the key of the bridge's CA from the apiserver.
spec:
  containers:
    - name: kube-apiserver
      volumeMounts:
        - name: kube-auth-bridge-no-ca-key
          mountPath: /etc/kubernetes/kube-auth-bridge/private
          readOnly: true
  volumes:
    - name: kube-auth-bridge-no-ca-key
      emptyDir: {}
