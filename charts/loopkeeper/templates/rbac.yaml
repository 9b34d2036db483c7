{{- $parts := list "operator" "node-agent" }}
{{- if .Values.receiver.enabled }}
{{- $parts = append $parts "receiver" }}
{{- end }}

{{- /* The session host's account has no role. It is there so that the pod does not use the namespace's default. */}}
{{- range append $parts "session-host" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "loopkeeper.metadata" (list $ .) | nindent 2 }}
automountServiceAccountToken: false
{{- end }}

{{- /* The viewer and attacher roles are for people. The admin binds them. */}}
{{- range concat $parts (list "viewer" "attacher") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "loopkeeper.metadata" (list $ .) | nindent 2 }}
rules:
  {{- include (print "loopkeeper.rules." .) $ | nindent 2 }}
{{- end }}

{{- range $parts }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "loopkeeper.metadata" (list $ .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: loopkeeper-{{ . }}}
subjects:
  - {kind: ServiceAccount, name: loopkeeper-{{ . }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "loopkeeper.clusterName" . }}-operator
  labels:
    {{- include "loopkeeper.labels" . | nindent 4 }}
rules:
  # The patch is for the autoscalers' annotations. The admission policy refuses any other.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "loopkeeper.clusterName" . }}-operator
  labels:
    {{- include "loopkeeper.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "loopkeeper.clusterName" . }}-operator}
subjects:
  - {kind: ServiceAccount, name: loopkeeper-operator, namespace: {{ .Release.Namespace | quote }}}
