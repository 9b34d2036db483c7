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
{{- if .Values.operator.standby.enabled }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [operator.loopkeeper.dev]
  verbs: [patch]
{{- end }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames:
    [loopkeeper-gitea-hints, loopkeeper-gitea-poller, loopkeeper-members, loopkeeper-poller, loopkeeper-spending, loopkeeper-starts]
  verbs: [get, list, watch, patch]
# Kubernetes cannot limit a create to one name.
- apiGroups: [""]
  resources: [configmaps, events]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [loopkeeper-sandbox]
  verbs: [list, watch]
# The admission policy narrows the writes to sandbox pods. Without it, they are granted only where they are needed.
- apiGroups: [""]
  resources: [pods]
  {{- $writes := or .Values.admissionPolicy.enabled (eq (dig "isolation" "" (.Values.config | default dict)) "sandbox") }}
  verbs: [list, watch{{ if $writes }}, create, delete{{ end }}]
{{ include "loopkeeper.rules.config" . }}
{{- end }}

{{- define "loopkeeper.rules.receiver" -}}
- apiGroups: [loopkeeper.dev]
  resources: [workitemsessions]
  verbs: [get, list, watch, create, patch]
- apiGroups: [loopkeeper.dev]
  resources: [sessionmessages]
  verbs: [get, create]
# Who is in the authorised teams and roles, the operator's own login, and each item's recent starts.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [loopkeeper-gitea-poller, loopkeeper-members, loopkeeper-poller, loopkeeper-starts]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [loopkeeper-gitea-hints, loopkeeper-starts]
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
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [list]
# For `kubectl loop doctor`: what the operator last heard from the forges.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [loopkeeper-gitea-poller, loopkeeper-poller]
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
