{{/* What each part may do in its namespace. */}}
{{- define "loopkeeper.rules.operator" -}}
- apiGroups: [loopkeeper.dev]
  resources: [workitemsessions, sessionmessages]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [loopkeeper.dev]
  resources: [workitemsessions/status, sessionmessages/status]
  verbs: [patch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, delete]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [loopkeeper-poller, loopkeeper-starts]
  verbs: [get, patch]
# Kubernetes cannot limit a create to one name.
- apiGroups: [""]
  resources: [configmaps, events]
  verbs: [create]
{{ include "loopkeeper.rules.config" . }}
{{- end }}

{{- define "loopkeeper.rules.receiver" -}}
- apiGroups: [loopkeeper.dev]
  resources: [workitemsessions]
  verbs: [get, list, watch, create, patch]
- apiGroups: [loopkeeper.dev]
  resources: [sessionmessages]
  verbs: [get, create]
# The operator publishes its own login there.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [loopkeeper-poller]
  verbs: [get]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [loopkeeper-starts]
  verbs: [patch]
{{ include "loopkeeper.rules.config" . }}
{{- end }}

{{/* The admission policy narrows these writes to the agent's own node. */}}
{{- define "loopkeeper.rules.node-agent" -}}
- apiGroups: [loopkeeper.dev]
  resources: [workitemsessions, sessionmessages]
  verbs: [get, list, watch]
- apiGroups: [loopkeeper.dev]
  resources: [workitemsessions/status, sessionmessages/status]
  verbs: [patch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{ include "loopkeeper.rules.config" . }}
{{- end }}

{{- define "loopkeeper.rules.viewer" -}}
- apiGroups: [loopkeeper.dev]
  resources: [workitemsessions, sessionmessages]
  verbs: [get, list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list]
- apiGroups: [""]
  resources: [events, pods]
  verbs: [get, list, watch]
# For `kubectl loop doctor`: what the operator last heard from GitHub.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [loopkeeper-poller]
  verbs: [get]
{{ include "loopkeeper.rules.config" . }}
{{- end }}

{{- define "loopkeeper.rules.attacher" -}}
{{ include "loopkeeper.rules.viewer" . }}
- apiGroups: [loopkeeper.dev]
  resources: [workitemsessions]
  verbs: [create, update, patch, delete]
- apiGroups: [loopkeeper.dev]
  resources: [sessionmessages]
  verbs: [create]
# Over a WebSocket these are a get.
- apiGroups: [""]
  resources: [pods/exec, pods/portforward]
  verbs: [get, create]
{{- end }}

{{- define "loopkeeper.rules.config" -}}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [loopkeeper-config]
  verbs: [get, list, watch]
{{- end }}
