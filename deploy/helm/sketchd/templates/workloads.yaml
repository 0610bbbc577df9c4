{{- range $role := include "sketchd.roles" . | splitList " " }}
{{- $own := get $.Values $role }}
---
apiVersion: apps/v1
kind: {{ if $own.storage }}StatefulSet{{ else }}Deployment{{ end }}
metadata:
  {{- include "sketchd.metadata" (list $ $role) | nindent 2 }}
  {{- include "sketchd.fields" (pick $own "annotations") | indent 2 }}
spec:
  {{- /* With a fixed replica count, each upgrade would undo an autoscaler's work. */}}
  {{- if not (or ($own.autoscaling).enabled (and (eq $role "worker") $.Values.keda.enabled)) }}
  replicas: {{ $own.replicas }}
  {{- end }}
  minReadySeconds: 10
  selector:
    matchLabels:
      {{- include "sketchd.selector" (list $ $role) | nindent 6 }}
  {{- with $own.storage }}
  serviceName: {{ include "sketchd.name" $ }}-{{ $role }}
  # If pods started one by one, the first would have to restore every shard alone before a second could help.
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: {{ .size }} } }
        {{- with .className }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- else }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  {{- end }}
  template:
    {{- include "sketchd.pod" (list $ $role) | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "sketchd.metadata" (list $ $role) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "sketchd.selector" (list $ $role) | nindent 6 }}
{{- end }}
