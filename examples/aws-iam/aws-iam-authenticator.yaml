# The `file` of the aws-iam built-in. Add EKSConfigMap and CRD to backendMode to use the two other samples.
clusterID: my-cluster
server:
  backendMode: [MountedFile]
  mapRoles:
    # Everyone in an IAM Identity Center permission set, under their own name.
    - sso: { permissionSetName: Developer, accountID: '111122223333' }
      username: 'sso:{{SessionNameRaw}}'
      groups: [developers]
    # A role, without its path.
    - rolearn: arn:aws:iam::111122223333:role/ci
      username: 'ci:{{SessionName}}'
      groups: [deployers]
  mapUsers:
    - userarn: arn:aws:iam::111122223333:user/operator
      username: operator
      groups: [operators]
