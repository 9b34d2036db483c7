{{- with .Values.monitoring.podMonitor }}
{{- if .enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "loopkeeper.metadata" (list $ "metrics") | nindent 2 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: loopkeeper}
  podMetricsEndpoints:
    - {port: metrics, interval: {{ .interval }}}
    - {port: term-metrics, interval: {{ .interval }}}
{{- end }}
{{- end }}
