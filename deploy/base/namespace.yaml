apiVersion: v1
kind: Namespace
metadata:
  name: kube-auth-bridge
