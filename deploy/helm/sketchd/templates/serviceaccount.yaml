{{- if (.Values.serviceAccount).create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata := include "sketchd.metadata" (list . "") | fromYaml }}
  {{- $own := dict "name" (include "sketchd.serviceAccount" .) "annotations" .Values.serviceAccount.annotations }}
  {{- merge $own $metadata | toYaml | nindent 2 }}
automountServiceAccountToken: false
{{- end }}
