{{- if .Values.networkPolicy.enabled }}
{{- $callers := dict "merger" (list "query") "query" (empty (.Values.backup).enabled | ternary (list "test") (list "test" "backup")) }}
{{- range $role := include "sketchd.roles" . | splitList " " }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sketchd.metadata" (list $ $role) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sketchd.selector" (list $ $role) | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* A rule with an empty `from` would admit everyone, so it is left out. */}}
  ingress:
    {{- with get $callers $role }}
    - ports: [{ port: 7480 }]
      from:
        {{- range . }}
        - podSelector:
            matchLabels:
              {{- include "sketchd.selector" (list $ .) | nindent 14 }}
        {{- end }}
    {{- end }}
    {{- with $.Values.networkPolicy.monitoring }}
    - ports: [{ port: 7480 }]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- with and (eq $role "query") $.Values.networkPolicy.clients }}
    - ports: [{ port: 7480 }{{ if $.Values.query.redis }}, { port: 6379 }{{ end }}]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
{{- end }}
