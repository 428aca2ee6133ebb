apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: accesslocks.kube-auth-bridge.io
spec:
  group: kube-auth-bridge.io
  scope: Cluster
  names:
    kind: AccessLock
    plural: accesslocks
    singular: accesslock
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: User, type: string, jsonPath: .spec.user }
        - { name: Group, type: string, jsonPath: .spec.group }
        - { name: Credential, type: string, jsonPath: .spec.credentialId }
        - { name: Expires, type: string, jsonPath: .spec.expires }
        - { name: Message, type: string, jsonPath: .spec.message }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: Denies everything to a user, a group or one credential, at each bridge that runs the locks plugin.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-validations:
                - rule: '[has(self.user), has(self.group), has(self.credentialId)].exists_one(given, given)'
                  message: give exactly one of user, group and credentialId
                - rule: '!has(self.holder) || has(self.credentialId)'
                  message: holder goes only with credentialId
              properties:
                user:
                  description: The name as Kubernetes sees it, with any prefix. Letter case counts.
                  type: string
                  minLength: 1
                  maxLength: 8192
                group:
                  type: string
                  minLength: 1
                  maxLength: 8192
                  x-kubernetes-validations:
                    - rule: self != 'system:authenticated'
                      message: that would lock everyone, including those who could remove the lock
                credentialId:
                  description: A value of the extra authentication.kubernetes.io/credential-id, such as JTI=...
                  type: string
                  minLength: 1
                  maxLength: 1024
                  x-kubernetes-validations:
                    - rule: "!self.startsWith('X509SHA256=')"
                      message: a certificate's holder can change that hash, so lock its user
                holder:
                  description: Whose credential it is. It locks nobody, and lets a bridge say whether that identity is exempt.
                  type: string
                  minLength: 1
                  maxLength: 8192
                message:
                  description: Shown to whoever is refused.
                  type: string
                  maxLength: 512
                expires:
                  description: Without it, the lock lasts until it is deleted.
                  type: string
                  format: date-time
            status:
              description: For people. No decision reads it.
              type: object
              properties:
                bridges:
                  description: What each bridge said when it first saw this version of the lock. It may have stopped since.
                  type: array
                  items:
                    type: object
                    required: [name, front, binds]
                    properties:
                      name: { type: string }
                      front: { type: string }
                      binds: { type: boolean }
                      reason: { type: string }
                      observedGeneration: { type: integer }
                      since: { type: string, format: date-time }
