# Locks and grants: their CRDs, the admission policy, and the controllers' RBAC.
# Like deploy/base it holds the bridge's namespace, so "kubectl delete -k" would remove all that is in that too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - admission-policy.yaml
  - base-user.yaml
  - grant-crds.yaml
  - grants-rbac.yaml
  - lock-crd.yaml
  - locks-rbac.yaml
