{{- $config := .Values.config | default dict }}
{{- $known := concat (list "claude" "codex" "opencode" "shell") (keys ($config.harnesses | default dict)) | uniq | sortAlpha }}
{{- with $config.defaultHarness }}
{{- if not (has . $known) }}
{{- fail (printf "config.defaultHarness: no harness %q in the config; known: %s" . (join ", " $known)) }}
{{- end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "loopkeeper.metadata" (list . "config") | nindent 2 }}
data:
  config.yaml: {{ include "loopkeeper.config" . }}
