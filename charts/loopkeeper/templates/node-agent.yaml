apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "loopkeeper.metadata" (list . "node-agent") | nindent 2 }}
spec:
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: {{ toJson .Values.nodeAgent.maxUnavailable }}}
  selector:
    matchLabels:
      {{- include "loopkeeper.podLabels" "node-agent" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "loopkeeper.podLabels" "node-agent" | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: terminal
    spec:
      serviceAccountName: loopkeeper-node-agent
      {{- include "loopkeeper.nodePod" (list . dict) | nindent 6 }}
      containers:
        # A tmux server can make its clients run commands, so the container with the clients has no token.
        - name: terminal
          {{- include "loopkeeper.image" (list . "control") | nindent 10 }}
          args: [loopkeeper-terminal, serve]
          env:
            - {name: HOME, value: /tmp}
            - {name: TMUX_TMPDIR, value: /run/loopkeeper}
            - {name: LOOPKEEPER_RUN_DIR, value: /run/loopkeeper}
            - {name: LOOPKEEPER_DATA_DIR, value: /var/lib/loopkeeper}
            - {name: LOOPKEEPER_CONFIG_FILE, value: /etc/loopkeeper/config.yaml}
            - {name: LOOPKEEPER_LOG_LEVEL, value: {{ .Values.logLevel }}}
            - {name: LOOPKEEPER_METRICS_ADDRESS, value: "0.0.0.0:9091"}
          ports:
            - {name: term-metrics, containerPort: 9091}
          {{- include "loopkeeper.containerSecurity" . | nindent 10 }}
          resources: {{ toJson .Values.nodeAgent.terminal.resources }}
          volumeMounts:
            # Read-only, a client can connect to the server's socket but never start a server of its own.
            - {name: run, mountPath: /run/loopkeeper, readOnly: true}
            - {name: data, mountPath: /var/lib/loopkeeper, readOnly: true}
            - {name: config, mountPath: /etc/loopkeeper, readOnly: true}
            - {name: tmp, mountPath: /tmp}
        - name: agent
          {{- include "loopkeeper.image" (list . "control") | nindent 10 }}
          args: [loopkeeper-agent]
          env:
            {{- include "loopkeeper.clientEnv" . | nindent 12 }}
            {{- include "loopkeeper.sharedStorageEnv" . | nindent 12 }}
            - {name: LOOPKEEPER_RUN_DIR, value: /run/loopkeeper}
            - name: LOOPKEEPER_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: LOOPKEEPER_POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            {{- include "loopkeeper.clientPorts" . | nindent 12 }}
          {{- include "loopkeeper.probes" . | nindent 10 }}
          {{- include "loopkeeper.containerSecurity" . | nindent 10 }}
          resources: {{ toJson .Values.nodeAgent.resources }}
          volumeMounts:
            {{- include "loopkeeper.tokenMount" . | nindent 12 }}
            - {name: run, mountPath: /run/loopkeeper, readOnly: true}
      volumes:
        {{- include "loopkeeper.tokenVolume" . | nindent 8 }}
        {{- include "loopkeeper.nodeVolumes" . | nindent 8 }}
        - name: config
          configMap: {name: loopkeeper-config}
        - name: tmp
          emptyDir: {}
