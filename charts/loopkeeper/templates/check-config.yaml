{{- /* values.schema.json has the keys and types. Only loopkeeper's own parser knows the other rules. */}}
{{- if .Values.checkConfig.enabled -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "loopkeeper.metadata" (list . "check-config") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        {{- include "loopkeeper.podLabels" "check-config" | nindent 8 }}
      annotations:
        loopkeeper.dev/config: {{ include "loopkeeper.config" . }}
    spec:
      restartPolicy: Never
      {{- include "loopkeeper.pod" (list . .Values.operator) | nindent 6 }}
      containers:
        - name: check-config
          {{- include "loopkeeper.image" (list . "control") | nindent 10 }}
          args: [/usr/local/lib/loopkeeper/check-config, /etc/loopkeeper/config.yaml]
          {{- include "loopkeeper.containerSecurity" . | nindent 10 }}
          resources: {{ toJson .Values.operator.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/loopkeeper, readOnly: true}
      volumes:
        - name: config
          downwardAPI:
            items:
              - path: config.yaml
                fieldRef: {fieldPath: "metadata.annotations['loopkeeper.dev/config']"}
{{- end }}
