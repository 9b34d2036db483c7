{{/* Names are fixed, since a release serves one namespace. Cluster-scoped ones hold that namespace. */}}
{{- define "loopkeeper.clusterName" -}}
loopkeeper-{{ .Release.Namespace }}
{{- end }}

{{/* Takes a component. No version is in these: it would make every session host outdated at each upgrade. */}}
{{- define "loopkeeper.podLabels" -}}
app.kubernetes.io/name: loopkeeper
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "loopkeeper.labels" -}}
app.kubernetes.io/name: loopkeeper
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes (list $ NAME): the metadata of the namespaced object loopkeeper-NAME. */}}
{{- define "loopkeeper.metadata" -}}
{{- $root := first . -}}
name: loopkeeper-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "loopkeeper.labels" $root | nindent 2 }}
{{- end }}

{{/* Takes (list $ KEY): a container's image, where KEY is control or sessionHost. */}}
{{- define "loopkeeper.image" -}}
{{- $root := first . }}
{{- $image := $root.Values.image }}
{{- $reference := get $image (last .) }}
{{- if not $reference }}
{{- $help := "image.registry is not set. No image is published: run `make images push REGISTRY=...`, then pass --set image.registry=..." }}
{{- $registry := required $help $image.registry | trimSuffix "/" }}
{{- $reference = printf "%s/loopkeeper-%s:%s" $registry (kebabcase (last .)) ($image.tag | default $root.Chart.AppVersion) }}
{{- end -}}
image: {{ $reference | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{/* Takes (list $ PLACEMENT): what all pod specs share. Only a container that mounts a token has one. */}}
{{- define "loopkeeper.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- /* OpenShift assigns the user. Only the pods that share a node's directories need a fixed one. */}}
  {{- if or (last .).onNodes (not (include "loopkeeper.openShift" (first .))) }}
  runAsUser: 1000
  runAsGroup: 1000
  {{- end }}
  {{- with (last .).seLinuxOptions }}
  seLinuxOptions: {{ toJson . }}
  {{- end }}
  seccompProfile: {{ (last .).seccompProfile | default (dict "type" "RuntimeDefault") | toJson }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick (last .) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ OVERRIDES): the same, for a pod that uses a node's directories. */}}
{{- define "loopkeeper.nodePod" -}}
{{- $placement := merge (dict "onNodes" true) (last .) (first .).Values.nodes }}
{{- if and (include "loopkeeper.openShift" (first .)) (not $placement.seLinuxOptions) }}
{{- $_ := set $placement "seLinuxOptions" (dict "type" "spc_t") }}
{{- end }}
{{- include "loopkeeper.pod" (list (first .) $placement) }}
{{- end }}

{{- define "loopkeeper.openShift" -}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}true{{ end }}
{{- end }}

{{- define "loopkeeper.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The document as one string. toYaml drops the last newline, which can belong to a template's text. */}}
{{- define "loopkeeper.config" -}}
{{ .Values.config | default dict | toYaml | printf "%s\n" | toJson }}
{{- end }}

{{/* The next ones are for the three programs that talk to Kubernetes. */}}
{{- define "loopkeeper.clientEnv" -}}
- {name: LOOPKEEPER_NAMESPACE, value: {{ .Release.Namespace | quote }}}
- {name: LOOPKEEPER_CONFIG_MAP, value: loopkeeper-config}
- {name: LOOPKEEPER_LOG_LEVEL, value: {{ .Values.logLevel }}}
- {name: LOOPKEEPER_METRICS_ADDRESS, value: "0.0.0.0:9090"}
- {name: LOOPKEEPER_HEALTH_ADDRESS, value: "0.0.0.0:8081"}
{{- end }}

{{- define "loopkeeper.sharedStorageEnv" -}}
{{- if .Values.storage.existingClaim -}}
- {name: LOOPKEEPER_SHARED_STORAGE, value: "true"}
{{- end }}
{{- end }}

{{- define "loopkeeper.clientPorts" -}}
- {name: metrics, containerPort: 9090}
- {name: health, containerPort: 8081}
{{- end }}

{{- define "loopkeeper.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: health}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 180
livenessProbe:
  httpGet: {path: /healthz, port: health}
  periodSeconds: 10
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: health}
  periodSeconds: 3
  timeoutSeconds: 5
{{- end }}

{{- define "loopkeeper.tokenMount" -}}
- {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
{{- end }}

{{- define "loopkeeper.tokenVolume" -}}
- name: token
  projected:
    sources:
      - serviceAccountToken: {path: token}
      - configMap:
          name: kube-root-ca.crt
          items: [{key: ca.crt, path: ca.crt}]
{{- end }}

{{/* What the node agent's pod and the session host's share. */}}
{{- define "loopkeeper.nodeVolumes" -}}
{{- $directory := printf "%s/%s" (trimSuffix "/" .Values.storage.hostPath) .Release.Namespace -}}
- name: run
  hostPath: {path: {{ printf "%s/run" $directory | quote }}, type: DirectoryOrCreate}
- name: data
  {{- with .Values.storage.existingClaim }}
  persistentVolumeClaim: {claimName: {{ . | quote }}}
  {{- else }}
  hostPath: {path: {{ printf "%s/data" $directory | quote }}, type: DirectoryOrCreate}
  {{- end }}
{{- end }}
