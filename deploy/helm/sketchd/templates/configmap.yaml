apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sketchd.metadata" (list . "") | nindent 2 }}
data:
  {{- include "sketchd.files" . | nindent 2 }}
