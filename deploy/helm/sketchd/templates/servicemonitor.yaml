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
    - path: /metrics
      {{- include "sketchd.scrape" . | nindent 6 }}
    {{- $hasGauges := false }}
    {{- range .Values.config.outputs }}
    {{- $hasGauges = or $hasGauges .metrics }}
    {{- end }}
    {{- if $hasGauges }}
    - path: /v1/metrics
      {{- include "sketchd.scrape" . | nindent 6 }}
      scrapeTimeout: {{ .Values.serviceMonitor.interval }}
      # Every query pod gives the same gauges. With the Service's address and no labels of their own, the pods are
      # identical targets, of which Prometheus keeps one.
      relabelings:
        - { action: keep, sourceLabels: [__meta_kubernetes_service_name], regex: {{ include "sketchd.name" . }}-query }
        - { action: replace, targetLabel: __address__, replacement: "{{ include "sketchd.queryHost" . }}:7480" }
        - { action: labeldrop, regex: pod|container|node }
    {{- end }}
{{- end }}

{{- define "sketchd.scrape" -}}
port: http
scheme: {{ include "sketchd.scheme" . }}
interval: {{ .Values.serviceMonitor.interval }}
authorization:
  type: Bearer
  credentials: { name: {{ quote .Values.auth.secret }}, key: {{ .Values.serviceMonitor.tokenKey | default "readToken" | quote }} }
{{- with .Values.tls.secret }}
tlsConfig:
  ca: { secret: { name: {{ quote . }}, key: ca.crt } }
  # Pods are scraped by address, and all present the same certificate.
  serverName: {{ include "sketchd.queryHost" $ }}
{{- end }}
{{- end }}
