{{- /* Generated from api/loopkeeper_api by `make generate`. */}}
{{- if .Values.crds.install }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sessionmessages.loopkeeper.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: loopkeeper.dev
  scope: Namespaced
  names:
    kind: SessionMessage
    plural: sessionmessages
    singular: sessionmessage
    shortNames:
    - smsg
    categories:
    - loopkeeper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    selectableFields:
    - jsonPath: .spec.session
    - jsonPath: .status.phase
    - jsonPath: .status.nodeName
    additionalPrinterColumns:
    - name: Session
      type: string
      jsonPath: .spec.session
    - name: Sequence
      type: integer
      jsonPath: .status.sequence
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Node
      type: string
      jsonPath: .status.nodeName
      priority: 1
    - name: Detail
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        description: Text for a session's harness, delivered once and in order. Its name is its idempotency key.
        properties:
          metadata:
            type: object
          spec:
            description: What to say, and to whom.
            properties:
              session:
                description: The name of a WorkItemSession in this namespace.
                maxLength: 253
                minLength: 1
                type: string
              text:
                description: The message. It reaches the harness as text, never as keys or commands.
                maxLength: 200000
                minLength: 1
                type: string
              answers:
                maxLength: 63
                minLength: 1
                type: string
                description: The id of the question that this answers. It goes ahead of waiting messages, and applies
                  to no other question.
            required:
            - session
            - text
            type: object
            x-kubernetes-validations:
            - message: a message cannot be changed; send another one
              rule: self == oldSelf
          status:
            description: How far the message has come. The operator writes all of it but observed.
            properties:
              phase:
                enum:
                - Pending
                - Sent
                - Delivered
                - Failed
                type: string
                default: Pending
                description: 'Sent: handed to the harness. Delivered: the harness gave the best receipt that it
                  has.'
              reason:
                type: string
                description: What it waits for, why it failed, or Unconfirmed; one word for programs.
              message:
                type: string
                description: The same for people.
              exitCode:
                type: integer
                description: With the process runner, the exit status of the run.
              reply:
                type: string
                description: The agent's last words in the turn that this message led to, with credentials masked.
              turn:
                type: string
                description: The id of that turn. Messages that were read in one turn share it.
              sequence:
                type: integer
                description: Its place in the session's order.
              text:
                type: string
                description: The message with what the operator looked up for it. It is delivered in place of spec.text.
              nodeName:
                type: string
                description: The node whose agent delivers it.
              sessionUID:
                type: string
                description: The uid of the session that it was released to.
              sessionGeneration:
                type: integer
                description: The generation of that session's spec at the time.
              releasedAt:
                format: date-time
                type: string
                description: When it was first handed to a node.
              finishedAt:
                format: date-time
                type: string
                description: When it was delivered or failed. Pruning counts from here.
              observed:
                description: What the node agent reports.
                properties:
                  phase:
                    enum:
                    - Pending
                    - Sent
                    - Delivered
                    - Failed
                    type: string
                    default: Pending
                    description: 'Sent: handed to the harness. Delivered: the harness gave the best receipt that
                      it has.'
                  reason:
                    type: string
                    description: What it waits for, why it failed, or Unconfirmed; one word for programs.
                  message:
                    type: string
                    description: The same for people.
                  exitCode:
                    type: integer
                    description: With the process runner, the exit status of the run.
                  reply:
                    type: string
                    description: The agent's last words in the turn that this message led to, with credentials masked.
                  turn:
                    type: string
                    description: The id of that turn. Messages that were read in one turn share it.
                type: object
                x-kubernetes-map-type: atomic
            type: object
            default: {}
          apiVersion:
            type: string
            description: The version of this schema.
          kind:
            type: string
            description: Always SessionMessage.
        required:
        - spec
        type: object
{{- end }}
