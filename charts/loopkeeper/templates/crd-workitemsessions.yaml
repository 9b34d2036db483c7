{{- /* Generated from api/loopkeeper_api by `make generate`. */}}
{{- if .Values.crds.install }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workitemsessions.loopkeeper.dev
  annotations:
    helm.sh/resource-policy: keep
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
    - name: Profile
      type: string
      jsonPath: .status.profile
      priority: 1
    - name: Cost
      type: number
      jsonPath: .status.observed.usage.costUSD
      priority: 1
    - name: Pull request
      type: string
      jsonPath: .status.pullRequest.ref
      priority: 1
    - name: Title
      type: string
      jsonPath: .status.title
      priority: 1
    - name: Stage
      type: string
      jsonPath: .status.stage
    - name: Note
      type: string
      jsonPath: .status.note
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
                    a GitHub URL, gitea:HOST/OWNER/REPO#NUMBER, or PROVIDER:KEY such as jira:PROJ-7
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
                description: A key of harnesses in the config; by default its profile's, or defaultHarness. Fixed
                  once started.
              profile:
                maxLength: 63
                minLength: 1
                type: string
                description: A key of profiles in the config that serves the repository; by default the best match.
                  Fixed once started.
              model:
                maxLength: 200
                pattern: ^[A-Za-z0-9][A-Za-z0-9._:/@\[\]-]{0,199}$
                type: string
                description: The model; by default its profile's, or its harness's. A change applies when the harness
                  next starts.
              priority:
                maximum: 1000000
                minimum: -1000000
                type: integer
                description: Of the sessions that wait for a slot, those with a higher priority start first; by
                  default its profile's.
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
                      a GitHub URL, gitea:HOST/OWNER/REPO#NUMBER, or PROVIDER:KEY such as jira:PROJ-7
                    rule: self.matches(r'^[ \t\r\n]*(?:(?:([A-Za-z][A-Za-z0-9]*):(?:([A-Za-z0-9][A-Za-z0-9.-]*(?::[0-9]+)?)/)?)?((?:[A-Za-z0-9._-]{3,100}|[A-Za-z0-9_-][A-Za-z0-9._-]?|[.][A-Za-z0-9_-]))/((?:[A-Za-z0-9._-]{3,100}|[A-Za-z0-9_-][A-Za-z0-9._-]?|[.][A-Za-z0-9_-]))#([1-9][0-9]{0,11})|https?://([A-Za-z0-9][A-Za-z0-9.-]*(?::[0-9]+)?)/((?:[A-Za-z0-9._-]{3,100}|[A-Za-z0-9_-][A-Za-z0-9._-]?|[.][A-Za-z0-9_-]))/((?:[A-Za-z0-9._-]{3,100}|[A-Za-z0-9_-][A-Za-z0-9._-]?|[.][A-Za-z0-9_-]))/(?:issues|pull)/([1-9][0-9]{0,11})(?:[/?#][!-~]*)?|([A-Za-z][A-Za-z0-9]*):([A-Za-z0-9][A-Za-z0-9._-]*))[
                      \t\r\n]*$') && !self.matches(r'(?i)^\s*github:[^/]*$')
                maxItems: 100
                type: array
              budget:
                minimum: 0
                type: number
                description: The most that it may spend, in US dollars; by default its profile's, or the config's
                  budget.perSession.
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
              stage:
                enum:
                - Queued
                - Working
                - NeedsYou
                - InReview
                - Idle
                - Closed
                type: string
                description: Where the work stands. NeedsYou is whatever will not go on without a person.
              stageReason:
                type: string
                description: Why it is at that stage, as one word for programs.
              note:
                type: string
                description: The same in one sentence, for people.
              title:
                type: string
                description: The item's title.
              pullRequest:
                description: 'The session''s pull request: the linked one, or the item itself.'
                properties:
                  ref:
                    description: Like github:OWNER/REPO#NUMBER.
                    type: string
                  state:
                    default: Open
                    description: Open, Draft, Merged or Closed.
                    type: string
                  checks:
                    type: string
                    description: Passing, Failing or Pending, for its head commit. Unset if none is known.
                required:
                - ref
                type: object
              promptPending:
                type: boolean
                description: The operator is looking up the item's discussion. The prompt and all messages wait
                  for that.
              promptText:
                type: string
                description: The prompt with what was looked up. It is delivered in place of spec.prompt.
              overDailyBudget:
                type: boolean
                description: The release has spent budget.perDay. The agent interrupts the turn and holds messages
                  back.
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
              profile:
                type: string
                description: The profile in use, if there is one. Resolved once, together with the harness.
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
              yieldSlot:
                type: boolean
                description: Asks the agent to suspend the harness if it is still idle, because another session
                  waits for its slot.
              slotWait:
                type: string
                description: 'Why the harness may not start or wake: it has none of its profile''s slots.'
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
                  idleSince:
                    format: date-time
                    type: string
                    description: 'Since when the harness could be suspended: it is idle, nobody is attached, and
                      no question is open.'
                  saved:
                    type: boolean
                    description: retention.deleteAfter has passed and any unpushed work is saved, so the resource
                      may be deleted.
                  isolation:
                    enum:
                    - shared
                    - sandbox
                    type: string
                    description: What the harness runs under, or last ran under. A change in the config applies
                      at its next start.
                  question:
                    description: What the harness waits to hear from a person.
                    properties:
                      id:
                        description: Names this question and no other. An answer gives it in spec.answers.
                        type: string
                      kind:
                        enum:
                        - Permission
                        - Choice
                        - Plan
                        type: string
                        description: A Permission or a Plan takes allow, allow always, or deny with a reason. A
                          Choice takes a number or words.
                      text:
                        description: The question, in the agent's words, with credentials masked. Its first line
                          can stand alone.
                        type: string
                      options:
                        description: 'For a Choice: what it offers, numbered from 1.'
                        items:
                          type: string
                        type: array
                      askedAt:
                        format: date-time
                        type: string
                        description: When it was asked.
                    required:
                    - id
                    - kind
                    - text
                    type: object
                  lastTurn:
                    description: How the latest turn ended.
                    properties:
                      id:
                        description: Names the turn. Failures in a row for one reason share it.
                        type: string
                      outcome:
                        enum:
                        - Answered
                        - Failed
                        - Interrupted
                        type: string
                        description: Whether the agent finished, something failed, or somebody stopped it.
                      reason:
                        type: string
                        description: 'If Failed: ModelUnavailable, UsageLimit, AuthenticationFailed, ContextFull,
                          OverBudget, Stalled, TurnFailed.'
                      summary:
                        description: The start of the agent's last words, or the error and the way out.
                        type: string
                      asks:
                        type: boolean
                        description: The agent's last words end in a question.
                      needsPerson:
                        type: boolean
                        description: The failure will not pass without a person.
                      endedAt:
                        format: date-time
                        type: string
                        description: When it ended.
                      retryAt:
                        format: date-time
                        type: string
                        description: When the agent is told to carry on.
                    required:
                    - outcome
                    type: object
                  promptReply:
                    description: The agent's last words in the turn that spec.prompt led to.
                    properties:
                      turn:
                        description: The turn's id.
                        type: string
                      text:
                        description: The words, with credentials masked.
                        type: string
                      at:
                        format: date-time
                        type: string
                        description: When the turn ended.
                    required:
                    - turn
                    - text
                    type: object
                  usage:
                    description: What the session has used, over all its conversations and subagents.
                    properties:
                      inputTokens:
                        default: 0
                        description: Input that was not read from the model's cache.
                        type: integer
                      outputTokens:
                        default: 0
                        description: Output, reasoning included.
                        type: integer
                      cachedTokens:
                        default: 0
                        description: Input that was read from the model's cache.
                        type: integer
                      costUSD:
                        type: number
                        description: In US dollars. Unset if a model has no known price.
                      workedSeconds:
                        default: 0
                        description: The time that its ended turns took.
                        type: integer
                      day:
                        description: The part of the cost that fell on the latest day with any, in UTC.
                        properties:
                          date:
                            description: Like 2026-12-27.
                            type: string
                          costUSD:
                            default: 0
                            description: In US dollars.
                            type: number
                        required:
                        - date
                        type: object
                    type: object
                  work:
                    description: The size of the change in the workspace, against the branch that it will be merged
                      into.
                    properties:
                      branch:
                        description: The branch that is checked out.
                        type: string
                      commits:
                        default: 0
                        description: Commits that the base does not have.
                        type: integer
                      unpushed:
                        default: 0
                        description: Commits that the remote does not have.
                        type: integer
                      files:
                        default: 0
                        description: Files that differ from the base, uncommitted changes included.
                        type: integer
                      insertions:
                        default: 0
                        description: Lines added.
                        type: integer
                      deletions:
                        default: 0
                        description: Lines removed.
                        type: integer
                    type: object
                  gateway:
                    description: What the gateway has counted and refused for a session in a sandbox. The sandbox
                      cannot change it.
                    properties:
                      inputTokens:
                        default: 0
                        description: Input that was not read from the model's cache.
                        type: integer
                      outputTokens:
                        default: 0
                        description: Output, reasoning included.
                        type: integer
                      cachedTokens:
                        default: 0
                        description: Input that was read from the model's cache.
                        type: integer
                      costUSD:
                        default: 0
                        description: In US dollars, with what was spent before the sandbox. The gateway holds the
                          budget against this.
                        type: number
                      unpricedModels:
                        description: Models with no entry in prices. They are counted at a low price, so costUSD
                          may be too low.
                        items:
                          type: string
                        type: array
                      refusedHosts:
                        description: The last 20 hosts that the proxy refused, oldest first. One that is reached
                          later leaves the list.
                        items:
                          type: string
                        type: array
                    type: object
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
        - message: spec.profile is fixed once the session has started; delete the resource and create it again
          rule: '!oldSelf.?status.?harness.hasValue() || (has(self.spec.profile) ? has(oldSelf.spec.profile) &&
            self.spec.profile == oldSelf.spec.profile : !has(oldSelf.spec.profile))'
        - message: spec.runner is fixed once the session has started; delete the resource and create it again
          rule: '!oldSelf.?status.?harness.hasValue() || (has(self.spec.runner) ? has(oldSelf.spec.runner) && self.spec.runner
            == oldSelf.spec.runner : !has(oldSelf.spec.runner))'
        - message: spec.prompt is fixed once the session has started; delete the resource and create it again
          rule: '!oldSelf.?status.?harness.hasValue() || (has(self.spec.prompt) ? has(oldSelf.spec.prompt) && self.spec.prompt
            == oldSelf.spec.prompt : !has(oldSelf.spec.prompt))'
{{- end }}
