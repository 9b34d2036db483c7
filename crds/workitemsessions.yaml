# Generated from api/loopkeeper_api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workitemsessions.loopkeeper.dev
spec:
  group: loopkeeper.dev
  scope: Namespaced
  names:
    kind: WorkItemSession
    plural: workitemsessions
    singular: workitemsession
    shortNames:
    - wis
    categories:
    - loopkeeper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    selectableFields:
    - jsonPath: .spec.workItem
    - jsonPath: .spec.state
    - jsonPath: .status.phase
    - jsonPath: .status.nodeName
    - jsonPath: .status.tmuxSession
    additionalPrinterColumns:
    - name: Work item
      type: string
      jsonPath: .spec.workItem
    - name: State
      type: string
      jsonPath: .spec.state
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Activity
      type: string
      jsonPath: .status.observed.activity
    - name: Announced
      type: boolean
      jsonPath: .status.announced
    - name: Restarts
      type: integer
      jsonPath: .status.observed.restarts
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Node
      type: string
      jsonPath: .status.nodeName
      priority: 1
    - name: Harness
      type: string
      jsonPath: .status.harness
      priority: 1
    - name: Tmux
      type: string
      jsonPath: .status.tmuxSession
      priority: 1
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      priority: 1
    schema:
      openAPIV3Schema:
        description: 'One work item''s terminal: the coding agent that runs in it, and whether it runs, is kept
          or is ended.'
        properties:
          metadata:
            type: object
          spec:
            description: What is wanted for the work item.
            properties:
              workItem:
                description: 'The issue or pull request: github:OWNER/REPO#NUMBER, OWNER/REPO#NUMBER, its URL, or
                  PROVIDER:KEY.'
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: not a work item; write github:OWNER/REPO#NUMBER, github:HOST/OWNER/REPO#NUMBER, OWNER/REPO#NUMBER,
                    an issue or pull-request URL, or PROVIDER:KEY such as jira:PROJ-7
                  rule: self.matches(r'^[ \t\r\n]*(?:(?:([A-Za-z][A-Za-z0-9]*):(?:([A-Za-z0-9][A-Za-z0-9.-]*(?::[0-9]+)?)/)?)?((?:[A-Za-z0-9._-]{3,100}|[A-Za-z0-9_-][A-Za-z0-9._-]?|[.][A-Za-z0-9_-]))/((?:[A-Za-z0-9._-]{3,100}|[A-Za-z0-9_-][A-Za-z0-9._-]?|[.][A-Za-z0-9_-]))#([1-9][0-9]{0,11})|https?://([A-Za-z0-9][A-Za-z0-9.-]*(?::[0-9]+)?)/((?:[A-Za-z0-9._-]{3,100}|[A-Za-z0-9_-][A-Za-z0-9._-]?|[.][A-Za-z0-9_-]))/((?:[A-Za-z0-9._-]{3,100}|[A-Za-z0-9_-][A-Za-z0-9._-]?|[.][A-Za-z0-9_-]))/(?:issues|pull)/([1-9][0-9]{0,11})(?:[/?#][!-~]*)?|([A-Za-z][A-Za-z0-9]*):([A-Za-z0-9][A-Za-z0-9._-]*))[
                    \t\r\n]*$') && !self.matches(r'(?i)^\s*github:[^/]*$')
                - message: cannot be changed; create another WorkItemSession for the other item
                  rule: self == oldSelf
              state:
                enum:
                - running
                - Running
                - RUNNING
                - retained
                - Retained
                - RETAINED
                - killed
                - Killed
                - KILLED
                type: string
                default: running
                description: running keeps the harness alive, retained keeps the terminal for reading, killed ends
                  both.
              announce:
                default: true
                description: Whether to post one comment on the work item that says how to attach.
                type: boolean
              harness:
                maxLength: 63
                minLength: 1
                type: string
                description: A key of harnesses in the config; by default its defaultHarness. Fixed once started.
              runner:
                enum:
                - tmux
                - process
                type: string
                description: tmux gives a terminal, process one headless run per message; by default the config's.
                  Fixed once started.
              prompt:
                maxLength: 200000
                type: string
                description: The first message. Fixed once started.
              restartPolicy:
                enum:
                - Always
                - OnFailure
                - OnMessage
                type: string
                default: Always
                description: When a harness that exited starts again. A waiting message starts it under every policy.
              paused:
                default: false
                description: Holds messages back while true. None is dropped.
                type: boolean
              nodeName:
                maxLength: 253
                minLength: 1
                type: string
                description: Run on this node only. Fixed once started.
              linkedItems:
                description: Pull requests whose events come to this session.
                items:
                  maxLength: 512
                  type: string
                  x-kubernetes-validations:
                  - message: not a work item; write github:OWNER/REPO#NUMBER, github:HOST/OWNER/REPO#NUMBER, OWNER/REPO#NUMBER,
                      an issue or pull-request URL, or PROVIDER:KEY such as jira:PROJ-7
                    rule: self.matches(r'^[ \t\r\n]*(?:(?:([A-Za-z][A-Za-z0-9]*):(?:([A-Za-z0-9][A-Za-z0-9.-]*(?::[0-9]+)?)/)?)?((?:[A-Za-z0-9._-]{3,100}|[A-Za-z0-9_-][A-Za-z0-9._-]?|[.][A-Za-z0-9_-]))/((?:[A-Za-z0-9._-]{3,100}|[A-Za-z0-9_-][A-Za-z0-9._-]?|[.][A-Za-z0-9_-]))#([1-9][0-9]{0,11})|https?://([A-Za-z0-9][A-Za-z0-9.-]*(?::[0-9]+)?)/((?:[A-Za-z0-9._-]{3,100}|[A-Za-z0-9_-][A-Za-z0-9._-]?|[.][A-Za-z0-9_-]))/((?:[A-Za-z0-9._-]{3,100}|[A-Za-z0-9_-][A-Za-z0-9._-]?|[.][A-Za-z0-9_-]))/(?:issues|pull)/([1-9][0-9]{0,11})(?:[/?#][!-~]*)?|([A-Za-z][A-Za-z0-9]*):([A-Za-z0-9][A-Za-z0-9._-]*))[
                      \t\r\n]*$') && !self.matches(r'(?i)^\s*github:[^/]*$')
                maxItems: 100
                type: array
            required:
            - workItem
            type: object
          status:
            description: What is true now. The operator writes all of it but observed.
            properties:
              phase:
                enum:
                - Pending
                - Starting
                - Running
                - Backoff
                - Suspended
                - Retained
                - Killed
                - Failed
                - Unknown
                type: string
                default: Pending
                description: The state of the session in one word. The Ready condition gives the reason.
              nodeName:
                type: string
                description: The node that the session is placed on.
              agentPod:
                type: string
                description: The pod to exec into. Set only while there is a tmux session to attach to.
              tmuxSession:
                type: string
                description: The name of the tmux session. Chosen once.
              harness:
                type: string
                description: The harness in use. Resolved once, so a changed default never switches a conversation.
              runner:
                enum:
                - tmux
                - process
                type: string
                description: The runner in use. Resolved once.
              claim:
                type: integer
                description: Among the resources for one work item, the one with the highest claim has the session.
              moving:
                type: boolean
                description: Asks the agent to stop the session once it is idle, so that it can move.
              closedAt:
                format: date-time
                type: string
                description: When the session was retained or killed. Retention counts from here.
              lastSequence:
                type: integer
                description: The number given to the session's latest message.
              announced:
                default: false
                description: Whether the work item has its comment. Never goes back to false.
                type: boolean
              announcementURL:
                type: string
                description: The address of that comment.
              conditions:
                description: Scheduled, Ready and Announced; Resumed and NodeDraining where they apply.
                items:
                  properties:
                    type:
                      description: What this condition is about.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: Why, as one word for programs.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      default: 0
                      description: The generation of the spec that this describes.
                      type: integer
                    lastTransitionTime:
                      format: date-time
                      type: string
                      description: When the status last changed.
                  required:
                  - type
                  - status
                  - reason
                  type: object
                type: array
              observed:
                description: What the node agent sees. Only the agent writes this.
                properties:
                  nodeName:
                    description: The node that reports.
                    type: string
                  generation:
                    default: 0
                    description: The generation of the spec that the agent has acted on.
                    type: integer
                  claim:
                    default: 0
                    description: The claim that the agent has acted on.
                    type: integer
                  pane:
                    enum:
                    - Live
                    - Dead
                    - Absent
                    type: string
                    description: The harness's tmux pane. Unset while tmux gives no clear answer.
                  activity:
                    enum:
                    - Busy
                    - Idle
                    - NeedsInput
                    type: string
                    description: What the harness is doing, if it tells.
                  restarts:
                    default: 0
                    description: How often the harness was started again after an exit or on request.
                    type: integer
                  lastExit:
                    description: How the harness last ended.
                    properties:
                      code:
                        description: The exit status, or 128 plus the number of the signal.
                        type: integer
                      signal:
                        type: integer
                        description: The signal that ended it, if one did.
                      at:
                        format: date-time
                        type: string
                        description: When the exit was seen.
                    required:
                    - code
                    type: object
                  suspended:
                    type: boolean
                    description: The harness is stopped on purpose; a message or a writable attach wakes it.
                  retryAt:
                    format: date-time
                    type: string
                    description: When the harness starts next, while it backs off.
                  waiting:
                    properties:
                      reason:
                        description: The cause, as one word for programs.
                        type: string
                      message:
                        description: The cause and the way out, for people.
                        type: string
                    required:
                    - reason
                    - message
                    type: object
                    description: What the agent is waiting for before it can start the harness.
                  problem:
                    properties:
                      reason:
                        description: The cause, as one word for programs.
                        type: string
                      message:
                        description: The cause and the way out, for people.
                        type: string
                    required:
                    - reason
                    - message
                    type: object
                    description: What keeps the agent from doing as the spec says.
                  conversation:
                    properties:
                      reason:
                        description: The cause, as one word for programs.
                        type: string
                      message:
                        description: The cause and the way out, for people.
                        type: string
                    required:
                    - reason
                    - message
                    type: object
                    description: Why the running harness does not have the earlier conversation.
                  released:
                    type: boolean
                    description: The agent has stopped the session so that it can move to another node.
                type: object
                x-kubernetes-map-type: atomic
            type: object
            default: {}
          apiVersion:
            type: string
            description: The version of this schema.
          kind:
            type: string
            description: Always WorkItemSession.
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: status.announced never goes back to false
          rule: '!oldSelf.?status.?announced.orValue(false) || self.?status.?announced.orValue(false)'
        - message: spec.nodeName is fixed once the session has started; delete the resource and create it again
          rule: '!oldSelf.?status.?harness.hasValue() || (has(self.spec.nodeName) ? has(oldSelf.spec.nodeName) &&
            self.spec.nodeName == oldSelf.spec.nodeName : !has(oldSelf.spec.nodeName))'
        - message: spec.harness is fixed once the session has started; delete the resource and create it again
          rule: '!oldSelf.?status.?harness.hasValue() || (has(self.spec.harness) ? has(oldSelf.spec.harness) &&
            self.spec.harness == oldSelf.spec.harness : !has(oldSelf.spec.harness))'
        - message: spec.runner is fixed once the session has started; delete the resource and create it again
          rule: '!oldSelf.?status.?harness.hasValue() || (has(self.spec.runner) ? has(oldSelf.spec.runner) && self.spec.runner
            == oldSelf.spec.runner : !has(oldSelf.spec.runner))'
        - message: spec.prompt is fixed once the session has started; delete the resource and create it again
          rule: '!oldSelf.?status.?harness.hasValue() || (has(self.spec.prompt) ? has(oldSelf.spec.prompt) && self.spec.prompt
            == oldSelf.spec.prompt : !has(oldSelf.spec.prompt))'
