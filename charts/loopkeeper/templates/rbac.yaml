{{- $parts := list "operator" "node-agent" }}
{{- if .Values.receiver.enabled }}
{{- $parts = append $parts "receiver" }}
{{- end }}

{{- /* The last two have no role. They are there so that no pod uses the namespace's default account. */}}
{{- range concat $parts (list "session-host" "sandbox") }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "loopkeeper.metadata" (list $ .) | nindent 2 }}
  {{- if and (eq . "session-host") $.Values.sessionHost.serviceAccountAnnotations }}
  annotations: {{ toJson $.Values.sessionHost.serviceAccountAnnotations }}
  {{- end }}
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
{{- if include "loopkeeper.openShift" . }}
---
# No narrower built-in constraint allows a hostPath, a fixed user, a seccomp profile and an init container as root.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "loopkeeper.metadata" (list . "nodes") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:openshift:scc:privileged"}
subjects:
  {{- range list "node-agent" "session-host" "sandbox" }}
  - {kind: ServiceAccount, name: loopkeeper-{{ . }}, namespace: {{ $.Release.Namespace | quote }}}
  {{- end }}
{{- end }}
