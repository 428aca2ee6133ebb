apiVersion: v2
name: kube-auth-bridge
description: An impersonating proxy that logs users in and applies denies through kube-auth-bridge's plugins
type: application
version: 0.3.0
appVersion: 0.3.0
