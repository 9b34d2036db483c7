{{- if .Values.admissionPolicy.enabled }}
{{- range $policy, $account := dict "agent-status" "node-agent" "agent-lease" "node-agent" "operator-nodes" "operator" "operator-pods" "operator" "operator-pod-deletion" "operator" }}
{{- $name := printf "%s-%s" (include "loopkeeper.clusterName" $) $policy }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "loopkeeper.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: account
      expression: request.userInfo.username == 'system:serviceaccount:{{ $.Release.Namespace }}:loopkeeper-{{ $account }}'
  {{- include (print "loopkeeper.policy." $policy) $ | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "loopkeeper.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
