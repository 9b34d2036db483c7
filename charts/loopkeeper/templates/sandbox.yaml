{{- /* The operator adds the name, the mounts, the resources and the node. docs/isolation.md describes the pod. */ -}}
{{- define "loopkeeper.sandbox.pod" -}}
{{- $stays := .Values.nodes.tolerations | default list }}
{{- /* Like the session host, it waits for a node that has stopped answering. */}}
{{- range list "not-ready" "unreachable" }}
{{- $stays = append $stays (dict "key" (print "node.kubernetes.io/" .) "operator" "Exists" "effect" "NoExecute") }}
{{- end -}}
metadata:
  labels:
    {{- include "loopkeeper.podLabels" "sandbox" | nindent 4 }}
    sidecar.istio.io/inject: "false"
  annotations:
    linkerd.io/inject: disabled
spec:
  serviceAccountName: loopkeeper-sandbox
  restartPolicy: Never
  terminationGracePeriodSeconds: 8
  {{- $pod := include "loopkeeper.nodePod" (list . (dict "tolerations" $stays)) | fromYaml }}
  {{- /* The DaemonSets' class may be one that lets a pod preempt others. */}}
  {{- omit $pod "priorityClassName" | toYaml | nindent 2 }}
  initContainers:
    - name: init
      {{- include "loopkeeper.image" (list . "sessionHost") | nindent 6 }}
      command: [/usr/local/lib/loopkeeper/sandbox-init]
      securityContext:
        runAsNonRoot: false
        runAsUser: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL], add: [NET_ADMIN, DAC_OVERRIDE]}
      volumeMounts:
        - {name: run, mountPath: /run/loopkeeper, readOnly: true}
  containers:
    - name: sandbox
      {{- include "loopkeeper.image" (list . "sessionHost") | nindent 6 }}
      env:
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
      # Its root is writable: a toolchain's image often keeps caches outside HOME.
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
  volumes:
    {{- include "loopkeeper.nodeVolumes" . | nindent 4 }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "loopkeeper.metadata" (list . "sandbox") | nindent 2 }}
data:
  pod.yaml: |
    {{- include "loopkeeper.sandbox.pod" . | fromYaml | toYaml | nindent 4 }}
---
# A second barrier, where the network plugin enforces it. The first is that the pod has no route.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "loopkeeper.metadata" (list . "sandbox") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "loopkeeper.podLabels" "sandbox" | nindent 6 }}
  policyTypes: [Ingress, Egress]
