{{- range $role := include "sketchd.roles" . | splitList " " }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sketchd.metadata" (list $ $role) | nindent 2 }}
data:
  {{- include "sketchd.files" (list $ $role) | nindent 2 }}
{{- end }}
