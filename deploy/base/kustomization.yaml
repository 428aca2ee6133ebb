# The CRDs and RBAC of the built-in controllers, however the bridge itself is run.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - aws-auth-rbac.yaml
  - bridge-rbac.yaml
  - cedar-rbac.yaml
  - csr-signer-rbac.yaml
  - iam-identity-mapping-crd.yaml
  - iam-identity-mapping-rbac.yaml
  - namespace.yaml
  - policy-crd.yaml
