apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "loopkeeper.metadata" (list . "operator") | nindent 2 }}
spec:
  replicas: {{ if .Values.operator.standby.enabled }}2{{ else }}1{{ end }}
  # One without a standby takes no Lease, so it must never run beside another.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "loopkeeper.podLabels" "operator" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "loopkeeper.podLabels" "operator" | nindent 8 }}
    spec:
      serviceAccountName: loopkeeper-operator
      {{- include "loopkeeper.pod" (list . .Values.operator) | nindent 6 }}
      {{- if .Values.operator.standby.enabled }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "loopkeeper.podLabels" "operator" | nindent 14 }}
      {{- end }}
      containers:
        - name: operator
          {{- include "loopkeeper.image" (list . "control") | nindent 10 }}
          args: [loopkeeper-operator]
          env:
            {{- include "loopkeeper.clientEnv" . | nindent 12 }}
            {{- include "loopkeeper.sharedStorageEnv" . | nindent 12 }}
            - {name: LOOPKEEPER_SANDBOX_PODS, value: "true"}
            - {name: LOOPKEEPER_GITHUB_TOKEN_FILE, value: /etc/loopkeeper/github/token}
            - {name: LOOPKEEPER_GITHUB_APP_ID_FILE, value: /etc/loopkeeper/github/appId}
            - {name: LOOPKEEPER_GITHUB_APP_KEY_FILE, value: /etc/loopkeeper/github/appKey}
            - {name: LOOPKEEPER_GITEA_TOKEN_FILE, value: /etc/loopkeeper/gitea/token}
            {{- if .Values.operator.standby.enabled }}
            - {name: LOOPKEEPER_LEASE_SECONDS, value: {{ .Values.operator.standby.leaseSeconds | quote }}}
            - {name: LOOPKEEPER_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- end }}
            {{- range .Values.operator.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            {{- include "loopkeeper.clientPorts" . | nindent 12 }}
          {{- include "loopkeeper.probes" . | nindent 10 }}
          {{- include "loopkeeper.containerSecurity" . | nindent 10 }}
          resources: {{ toJson .Values.operator.resources }}
          volumeMounts:
            {{- include "loopkeeper.tokenMount" . | nindent 12 }}
            - {name: github, mountPath: /etc/loopkeeper/github, readOnly: true}
            - {name: gitea, mountPath: /etc/loopkeeper/gitea, readOnly: true}
            {{- range .Values.operator.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- include "loopkeeper.tokenVolume" . | nindent 8 }}
        - name: github
          secret: {secretName: {{ .Values.secrets.github | quote }}, optional: true}
        - name: gitea
          secret: {secretName: {{ .Values.secrets.gitea | default "loopkeeper-gitea" | quote }}, optional: true}
        {{- range .Values.operator.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
