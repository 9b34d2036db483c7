{{- $receiver := .Values.receiver }}
{{- if and $receiver.ingress.enabled (not $receiver.enabled) }}
{{- fail "receiver.ingress.enabled needs a receiver to send to; set receiver.enabled=true" }}
{{- end }}
{{- if $receiver.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "loopkeeper.metadata" (list . "receiver") | nindent 2 }}
spec:
  replicas: {{ $receiver.replicas }}
  # Neither forge sends a failed webhook again.
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "loopkeeper.podLabels" "receiver" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "loopkeeper.podLabels" "receiver" | nindent 8 }}
    spec:
      serviceAccountName: loopkeeper-receiver
      {{- include "loopkeeper.pod" (list . $receiver) | nindent 6 }}
      containers:
        - name: receiver
          {{- include "loopkeeper.image" (list . "control") | nindent 10 }}
          args: [loopkeeper-receiver]
          env:
            {{- include "loopkeeper.clientEnv" . | nindent 12 }}
            - {name: LOOPKEEPER_LISTEN_ADDRESS, value: "0.0.0.0:8080"}
            - {name: LOOPKEEPER_WEBHOOK_SECRET_FILE, value: /etc/loopkeeper/webhook/secret}
            - {name: LOOPKEEPER_GITEA_WEBHOOK_SECRET_FILE, value: /etc/loopkeeper/gitea-webhook/secret}
          ports:
            - {name: webhook, containerPort: 8080}
            {{- include "loopkeeper.clientPorts" . | nindent 12 }}
          {{- include "loopkeeper.probes" . | nindent 10 }}
          lifecycle:
            # Until the Service has stopped sending to this pod.
            preStop: {sleep: {seconds: 5}}
          {{- include "loopkeeper.containerSecurity" . | nindent 10 }}
          resources: {{ toJson $receiver.resources }}
          volumeMounts:
            {{- include "loopkeeper.tokenMount" . | nindent 12 }}
            - {name: webhook, mountPath: /etc/loopkeeper/webhook, readOnly: true}
            - {name: gitea-webhook, mountPath: /etc/loopkeeper/gitea-webhook, readOnly: true}
      volumes:
        {{- include "loopkeeper.tokenVolume" . | nindent 8 }}
        - name: webhook
          secret:
            secretName: {{ .Values.secrets.webhook | quote }}
            items: [{key: secret, path: secret}]
            {{- if ((.Values.config).gitea).host }}
            optional: true
            {{- end }}
        - name: gitea-webhook
          secret:
            secretName: {{ .Values.secrets.webhook | quote }}
            items: [{key: gitea, path: secret}]
            optional: true
---
apiVersion: v1
kind: Service
metadata:
  {{- include "loopkeeper.metadata" (list . "receiver") | nindent 2 }}
  annotations: {{ toJson $receiver.service.annotations }}
spec:
  type: {{ $receiver.service.type }}
  selector:
    {{- include "loopkeeper.podLabels" "receiver" | nindent 4 }}
  ports:
    - {name: webhook, port: {{ $receiver.service.port }}, targetPort: webhook}
{{- with $receiver.ingress }}
{{- if .enabled }}
{{- $host := required "receiver.ingress.host is not set; give the name that the forge will call, like hooks.example.com" .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "loopkeeper.metadata" (list $ "receiver") | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with .tlsSecret }}
  tls:
    - {hosts: [{{ $host | quote }}], secretName: {{ . | quote }}}
  {{- end }}
  rules:
    - host: {{ $host | quote }}
      http:
        paths:
          {{- range list "/webhook" "/webhook/gitea" }}
          - path: {{ . }}
            pathType: Exact
            backend:
              service: {name: loopkeeper-receiver, port: {name: webhook}}
          {{- end }}
{{- end }}
{{- end }}
{{- end }}
