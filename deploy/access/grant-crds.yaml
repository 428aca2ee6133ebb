apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: accessrequests.kube-auth-bridge.io
spec:
  group: kube-auth-bridge.io
  scope: Cluster
  names:
    kind: AccessRequest
    plural: accessrequests
    singular: accessrequest
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: User, type: string, jsonPath: .spec.user }
        - { name: Role, type: string, jsonPath: .spec.role }
        - { name: For, type: string, jsonPath: .spec.duration }
        - { name: State, type: string, jsonPath: .status.state }
        - { name: Ends, type: string, jsonPath: .status.ends }
        - { name: Reason, type: string, jsonPath: .spec.reason }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Message, type: string, jsonPath: .status.message, priority: 1 }
      schema:
        openAPIV3Schema:
          description: Asks for a role of the grants plugin, which puts the user in a group for a while.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [user, role, duration, reason]
              x-kubernetes-validations:
                - rule: self == oldSelf
                  message: spec cannot be changed; make a new object
              properties:
                user:
                  description: Your own name, as "kubectl auth whoami" shows it.
                  type: string
                  minLength: 1
                  maxLength: 8192
                role: { type: string, maxLength: 63, pattern: '^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$' }
                duration:
                  description: How long it lasts from the last approval needed, such as 90m or 2h.
                  type: string
                  maxLength: 32
                  pattern: '^([0-9]+([.][0-9]+)?(s|m|h))+$'
                  x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s')
                      message: must be at least 1s
                reason:
                  description: For the approvers, and for the record.
                  type: string
                  minLength: 1
                  maxLength: 1024
            status:
              description: For people. No decision reads it.
              type: object
              properties:
                state:
                  description: Pending, Active, Expired, Lapsed, Denied, Withdrawn or Refused.
                  type: string
                message: { type: string }
                group: { type: string }
                approvers: { type: array, items: { type: string } }
                ends:
                  description: When it ends or ended. For a request that waits, when it lapses.
                  type: string
                  format: date-time
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: accessapprovals.kube-auth-bridge.io
spec:
  group: kube-auth-bridge.io
  scope: Cluster
  names:
    kind: AccessApproval
    plural: accessapprovals
    singular: accessapproval
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Request, type: string, jsonPath: .spec.request }
        - { name: Role, type: string, jsonPath: .spec.role }
        - { name: Approver, type: string, jsonPath: .spec.approver }
        - { name: Decision, type: string, jsonPath: .spec.decision }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: One person's decision on an AccessRequest. It counts only with that request's name, uid and role.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [request, requestUID, role, approver, decision]
              x-kubernetes-validations:
                - rule: self == oldSelf
                  message: spec cannot be changed; make a new object
              properties:
                request: { type: string, minLength: 1, maxLength: 253 }
                requestUID: { type: string, minLength: 1, maxLength: 64 }
                role: { type: string, maxLength: 63, pattern: '^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$' }
                approver:
                  description: Your own name, as "kubectl auth whoami" shows it.
                  type: string
                  minLength: 1
                  maxLength: 8192
                decision: { type: string, enum: [approve, deny, withdraw] }
