{{- if .Values.networkPolicy.enabled }}
{{- $v4 := list }}
{{- $v6 := list }}
{{- range .Values.networkPolicy.blockedRanges }}
{{- if contains ":" . }}{{ $v6 = append $v6 . }}{{ else }}{{ $v4 = append $v4 . }}{{ end }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "loopkeeper.metadata" (list . "session-host") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "loopkeeper.podLabels" "session-host" | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: metrics}]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: {{ toJson $v4 }}}
        - ipBlock: {cidr: "::/0", except: {{ toJson $v6 }}}
    {{- range .Values.networkPolicy.extraEgress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
