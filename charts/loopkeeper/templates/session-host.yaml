{{- /* Nothing here may depend on the control image, the config or the chart's version. */ -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "loopkeeper.metadata" (list . "session-host") | nindent 2 }}
spec:
  # Replacing a pod restarts every harness on its node, so by default an admin chooses the moment.
  updateStrategy: {type: {{ .Values.sessionHost.updateStrategy | default "OnDelete" }}}
  selector:
    matchLabels:
      {{- include "loopkeeper.podLabels" "session-host" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "loopkeeper.podLabels" "session-host" | nindent 8 }}
        {{- range $key, $value := .Values.sessionHost.podLabels }}
        {{ $key | quote }}: {{ $value | quote }}
        {{- end }}
      {{- with .Values.sessionHost.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: loopkeeper-session-host
      {{- include "loopkeeper.nodePod" (list . (pick .Values.sessionHost "seccompProfile")) | nindent 6 }}
      initContainers:
        - name: own-directories
          {{- include "loopkeeper.image" (list . "sessionHost") | nindent 10 }}
          # A new hostPath belongs to root, and fsGroup does not apply to one. A shared volume may refuse root.
          command:
            - sh
            - -c
            - |
              for directory in /run/loopkeeper /var/lib/loopkeeper; do
                [ "$(stat -c %u $directory)" = 0 ] || continue
                chown 1000:1000 $directory && chmod 700 $directory ||
                  echo "cannot hand $directory to user 1000; make the volume writable for that user"
              done
              # An emptyDir lacks the sticky bit, and programs distrust a /tmp without it.
              chmod +t /tmp
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN, FOWNER]}
          resources: {{ toJson .Values.sessionHost.resources }}
          volumeMounts:
            - {name: run, mountPath: /run/loopkeeper}
            - {name: data, mountPath: /var/lib/loopkeeper}
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: host
          {{- include "loopkeeper.image" (list . "sessionHost") | nindent 10 }}
          env:
            - {name: LOOPKEEPER_RUN_DIR, value: /run/loopkeeper}
            - {name: LOOPKEEPER_DATA_DIR, value: /var/lib/loopkeeper}
            - {name: LOOPKEEPER_CREDENTIALS_DIR, value: /etc/loopkeeper/credentials}
            - {name: LOOPKEEPER_METRICS_ADDRESS, value: "0.0.0.0:19090"}
            {{- range .Values.sessionHost.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            # Harnesses share this pod's ports, so this is one that a developer's server is unlikely to want.
            - {name: metrics, containerPort: 19090}
          # No liveness probe: one that failed under a heavy build would end every session on the node.
          readinessProbe:
            tcpSocket: {port: metrics}
            periodSeconds: 3
            timeoutSeconds: 5
          {{- include "loopkeeper.containerSecurity" . | nindent 10 }}
          resources: {{ toJson .Values.sessionHost.resources }}
          volumeMounts:
            - {name: run, mountPath: /run/loopkeeper}
            - {name: data, mountPath: /var/lib/loopkeeper}
            - {name: credentials, mountPath: /etc/loopkeeper/credentials, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- range .Values.sessionHost.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- include "loopkeeper.nodeVolumes" . | nindent 8 }}
        - name: credentials
          secret: {secretName: {{ .Values.secrets.harness | quote }}, optional: true}
        - name: tmp
          emptyDir: {}
        {{- range .Values.sessionHost.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
