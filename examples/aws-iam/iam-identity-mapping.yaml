apiVersion: iamauthenticator.k8s.aws/v1alpha1
kind: IAMIdentityMapping
metadata:
  name: auditor
spec:
  arn: arn:aws:iam::111122223333:role/auditor
  username: 'auditor:{{SessionName}}'
  groups: [auditors]
