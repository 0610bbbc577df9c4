{{- if (.Values.ingress).enabled }}
{{- $ingress := .Values.ingress }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "sketchd.metadata" (list . "query") | nindent 2 }}
  {{- include "sketchd.fields" (pick $ingress "annotations") | indent 2 }}
spec:
  {{- include "sketchd.fields" (dict "ingressClassName" $ingress.className "tls" $ingress.tls) | indent 2 }}
  rules:
    {{- range $ingress.hosts }}
    - host: {{ quote .host }}
      http:
        paths:
          {{- range .paths | default (list (dict "path" "/")) }}
          - path: {{ quote .path }}
            pathType: {{ .pathType | default "Prefix" }}
            backend: { service: { name: {{ include "sketchd.name" $ }}-query, port: { name: http } } }
          {{- end }}
    {{- end }}
{{- end }}
