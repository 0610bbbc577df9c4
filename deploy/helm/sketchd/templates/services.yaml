{{- range $role := include "sketchd.roles" . | splitList " " }}
{{- $own := get $.Values $role }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "sketchd.metadata" (list $ $role) | nindent 2 }}
  {{- with ($own.service).annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- if eq $role "query" }}
  type: {{ $own.service.type }}
  {{- else }}
  clusterIP: None
  # A merger's name must resolve while it is not ready, or is terminating and hands over, since it still serves shards.
  publishNotReadyAddresses: true
  {{- end }}
  selector:
    {{- include "sketchd.selector" (list $ $role) | nindent 4 }}
  ports:
    - { name: http, port: 7480, targetPort: http, appProtocol: {{ include "sketchd.scheme" $ }} }
    {{- if $own.redis }}
    - { name: redis, port: 6379, targetPort: redis }
    {{- end }}
{{- end }}
