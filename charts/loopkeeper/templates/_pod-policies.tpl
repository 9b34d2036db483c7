{{/*
The operator may make a sandbox's pod and no other. Fields are allowed by name, so one that Kubernetes adds is refused.
The pod is seen after defaulting and after other admission plugins, which is why some are listed that we never set.
*/}}
{{- define "loopkeeper.policy.operator-pods" -}}
{{- $spec := (include "loopkeeper.sandbox.pod" . | fromYaml).spec }}
{{- $init := first $spec.initContainers -}}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: ["*"], operations: [CREATE], resources: [pods]}
variables:
  - {name: spec, expression: dyn(object.spec)}
  - {name: init, expression: "variables.spec.initContainers[0]"}
  - {name: main, expression: "variables.spec.containers[0]"}
  - {name: directory, expression: "object.metadata.name.substring(size('sandbox-'))"}
  - {name: own, expression: "'sessions/' + variables.directory + '/'"}
validations:
  - expression: {{ include "loopkeeper.policy.isSandbox" "object" | quote }}
    message: the operator may make only sandbox pods
    reason: Forbidden
  - expression: >-
      variables.spec.all(key, key in [
        'affinity', 'automountServiceAccountToken', 'containers', 'dnsConfig', 'dnsPolicy', 'enableServiceLinks',
        'imagePullSecrets', 'initContainers', 'nodeSelector', 'overhead', 'preemptionPolicy', 'priority',
        'priorityClassName', 'restartPolicy', 'runtimeClassName', 'schedulerName', 'schedulingGates',
        'securityContext', 'serviceAccount', 'serviceAccountName', 'terminationGracePeriodSeconds', 'tolerations',
        'topologySpreadConstraints', 'volumes']) &&
      variables.spec.serviceAccountName == 'loopkeeper-sandbox' &&
      variables.spec.automountServiceAccountToken == false &&
      variables.spec.securityContext == {{ include "loopkeeper.cel" $spec.securityContext }}
    message: a sandbox's pod shares nothing with its node, and has the chart's account and security context
    reason: Forbidden
  - expression: >-
      variables.spec.volumes == {{ include "loopkeeper.cel" $spec.volumes }}
    message: a sandbox's pod has only the chart's volumes
    reason: Forbidden
  - expression: >-
      size(variables.spec.initContainers) == 1 && size(variables.spec.containers) == 1 &&
      [variables.init, variables.main].all(container, container.all(key, key in [
        'args', 'command', 'env', 'image', 'imagePullPolicy', 'name', 'resources', 'securityContext',
        'terminationMessagePath', 'terminationMessagePolicy', 'volumeMounts']))
    message: a sandbox's pod has one container and one init container, with no port, probe or hook
    reason: Forbidden
  # It runs as root. A registry mirror's webhook that renames images must leave these pods alone.
  - expression: >-
      {{- range $key, $value := pick $init "image" "command" "securityContext" "volumeMounts" }}
      variables.init.{{ $key }} == {{ include "loopkeeper.cel" $value }} &&
      {{- end }}
      variables.init.args == [variables.directory] && !has(variables.init.env) &&
      variables.init.terminationMessagePath == '/dev/termination-log'
    message: a sandbox's init container is the chart's
    reason: Forbidden
  - expression: >-
      variables.main.securityContext == {{ include "loopkeeper.cel" (first $spec.containers).securityContext }} &&
      variables.main.env.exists(each, each.name == 'NODE_NAME') &&
      variables.main.env.all(each, each.name == 'NODE_NAME'
        ? each.?valueFrom.?fieldRef.?fieldPath.orValue('') == 'spec.nodeName' : !has(each.valueFrom))
    message: a sandbox has no privilege and no Secret
    reason: Forbidden
  - expression: >-
      variables.main.volumeMounts.all(mount,
        mount.all(key, key in ['name', 'mountPath', 'readOnly', 'subPath', 'subPathExpr']) && (
        mount.name == 'run' ? has(mount.readOnly) && mount.subPath == 'pods/' + variables.directory :
        has(mount.subPathExpr) ? mount.subPathExpr.matches('^cache/[$][(]NODE_NAME[)]/shared/[0-9a-f]+$') :
        ['home', 'workspace', 'exchange'].exists(name, mount.subPath == variables.own + name) ||
        has(mount.readOnly) && ['sandbox'].exists(name, mount.subPath == variables.own + name)))
    message: a sandbox mounts only its own session's directories and a repository's caches
    reason: Forbidden
{{- end }}

{{- define "loopkeeper.policy.operator-pod-deletion" -}}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: ["*"], operations: [DELETE], resources: [pods]}
validations:
  - expression: {{ include "loopkeeper.policy.isSandbox" "oldObject" | quote }}
    message: the operator may delete only sandbox pods
    reason: Forbidden
{{- end }}

{{/* With another component's label, a pod could get the receiver's traffic or escape the NetworkPolicy. */}}
{{- define "loopkeeper.policy.isSandbox" -}}
{{ . }}.metadata.name.matches('^sandbox-[a-z0-9-]+$') && {{ . }}.metadata.labels['app.kubernetes.io/name'] == 'loopkeeper' && {{ . }}.metadata.labels['app.kubernetes.io/component'] == 'sandbox'
{{- end }}

{{/* A value as a CEL literal. There, the values of one map or list must be of one type. */}}
{{- define "loopkeeper.cel" -}}
{{- if kindIs "map" . -}}
{ {{- range $key, $value := . }}{{ toJson $key }}: dyn({{ include "loopkeeper.cel" $value }}), {{ end -}} }
{{- else if kindIs "slice" . -}}
[{{ range . }}dyn({{ include "loopkeeper.cel" . }}), {{ end }}]
{{- else -}}
{{ toJson . }}
{{- end }}
{{- end }}
