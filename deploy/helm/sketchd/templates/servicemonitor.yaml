{{- if .Values.serviceMonitor.enabled }}
{{- $metadata := include "sketchd.metadata" (list . "") | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge $metadata (dict "labels" .Values.serviceMonitor.labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "sketchd.selector" (list . "") | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      scheme: {{ include "sketchd.scheme" . }}
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        type: Bearer
        credentials: { name: {{ quote .Values.auth.secret }}, key: readToken }
      {{- with .Values.tls.secret }}
      tlsConfig:
        ca: { secret: { name: {{ quote . }}, key: ca.crt } }
        # Pods are scraped by address, and all present the same certificate.
        serverName: {{ include "sketchd.queryHost" $ }}
      {{- end }}
{{- end }}
