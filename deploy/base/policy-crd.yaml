# The resource that Cedar for Kubernetes defines, so that existing objects stay valid, with a status.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policies.cedar.k8s.aws
spec:
  group: cedar.k8s.aws
  scope: Cluster
  names:
    kind: Policy
    plural: policies
    singular: policy
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Generation, type: integer, jsonPath: .metadata.generation }
        - { name: Enforced, type: integer, jsonPath: .status.lastGoodGeneration }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Error, type: string, jsonPath: .status.error }
      schema:
        openAPIV3Schema:
          description: Cedar policies for the cluster's authorizer. Whoever can write one can grant any access.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [content]
              properties:
                content:
                  description: One or more policies, as text.
                  type: string
                  # The status holds a copy, and both must fit in etcd.
                  maxLength: 262144
                validation:
                  description: Never read. Every policy is validated strictly.
                  type: object
                  properties:
                    enforced: { type: boolean }
                    validationMode: { type: string, enum: [strict, permissive, partial] }
            status:
              type: object
              properties:
                observedGeneration:
                  description: The generation that this status is about.
                  type: integer
                  format: int64
                lastGoodContent:
                  description: The policies in force. Absent if no version has ever loaded.
                  type: string
                lastGoodGeneration:
                  description: The generation that lastGoodContent comes from.
                  type: integer
                  format: int64
                error:
                  description: Why spec.content is not in force, by line and column.
                  type: string
