# The resource that aws-iam-authenticator defines, so that existing objects stay valid.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: iamidentitymappings.iamauthenticator.k8s.aws
spec:
  group: iamauthenticator.k8s.aws
  scope: Cluster
  names:
    kind: IAMIdentityMapping
    plural: iamidentitymappings
    singular: iamidentitymapping
    categories: [all]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: ARN, type: string, jsonPath: .spec.arn }
        - { name: Username, type: string, jsonPath: .spec.username }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: Gives an IAM role or user a Kubernetes identity.
          type: object
          properties:
            spec:
              type: object
              required: [arn, username]
              properties:
                arn:
                  description: The role, user, federated user or account root.
                  type: string
                username:
                  description: The name in Kubernetes. It may hold placeholders.
                  type: string
                groups:
                  description: The groups in Kubernetes. Each may hold placeholders.
                  type: array
                  items: { type: string }
            status:
              type: object
              properties:
                canonicalARN:
                  description: The canonical form of spec.arn, in lower case. Absent while spec.arn is invalid.
                  type: string
                userID:
                  description: Never written.
                  type: string
