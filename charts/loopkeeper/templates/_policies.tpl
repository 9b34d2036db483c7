{{/* Each policy's rules. admission.yaml says whom they apply to. */}}

{{/* On /status the API server itself discards changes to the spec and the metadata. */}}
{{- define "loopkeeper.policy.agent-status" -}}
matchConstraints:
  resourceRules:
    - apiGroups: [loopkeeper.dev]
      apiVersions: ["*"]
      operations: [UPDATE]
      resources: [workitemsessions/status, sessionmessages/status]
variables:
  {{- include "loopkeeper.policy.node" . | nindent 2 }}
  - {name: before, expression: dyn(oldObject.status)}
  - {name: after, expression: dyn(object.status)}
validations:
  - expression: has(variables.before.nodeName) && variables.before.nodeName == variables.node
    message: a node agent may report only on what is placed on its own node
    reason: Forbidden
  - expression: >-
      variables.before.all(key, key == 'observed' || key in variables.after) &&
      variables.after.all(key, key == 'observed' ||
        (key in variables.before && variables.before[key] == variables.after[key]))
    message: a node agent may change only status.observed
    reason: Forbidden
{{- end }}

{{- define "loopkeeper.policy.agent-lease" -}}
matchConstraints:
  resourceRules:
    - apiGroups: [coordination.k8s.io]
      apiVersions: ["*"]
      operations: [CREATE, UPDATE]
      resources: [leases]
variables:
  {{- include "loopkeeper.policy.node" . | nindent 2 }}
  - name: pod
    expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([''])[0]
validations:
  - expression: variables.node != '' && object.metadata.name == 'loopkeeper-' + variables.node
    message: a node agent may write only its own Lease
    reason: Forbidden
  # The operator takes the node, the pod that people exec into, and embedded mode from these.
  - expression: >-
      object.metadata.?annotations[?'loopkeeper.dev/node'].orValue('') == variables.node &&
      object.spec.?holderIdentity.orValue('') == variables.pod &&
      !object.metadata.?annotations[?'loopkeeper.dev/local-dir'].hasValue()
    message: a node agent's Lease must name its own node and pod
    reason: Forbidden
{{- end }}

{{- define "loopkeeper.policy.operator-nodes" -}}
matchConstraints:
  resourceRules:
    - apiGroups: [""]
      apiVersions: ["*"]
      operations: [UPDATE]
      resources: [nodes]
variables:
  - name: ours
    expression: >-
      ['cluster-autoscaler.kubernetes.io/scale-down-disabled', 'karpenter.sh/do-not-disrupt',
       'loopkeeper.dev/protected-by', 'loopkeeper.dev/added-marks']
  - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
  - {name: after, expression: "object.metadata.?annotations.orValue({})"}
validations:
  - expression: >-
      object.spec == oldObject.spec &&
      object.metadata.?labels == oldObject.metadata.?labels &&
      object.metadata.?finalizers == oldObject.metadata.?finalizers &&
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
      variables.before.all(key, key in variables.ours || key in variables.after) &&
      variables.after.all(key, key in variables.ours ||
        (key in variables.before && variables.before[key] == variables.after[key]))
    message: the operator may change only the annotations that keep autoscalers from a node
    reason: Forbidden
{{- end }}

{{/* The API server puts a pod's node into its token. A token that no pod holds has none, and may write nothing. */}}
{{- define "loopkeeper.policy.node" -}}
- name: node
  expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
{{- end }}
