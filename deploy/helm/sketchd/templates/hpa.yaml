{{- if (.Values.query.autoscaling).enabled }}
{{- $scaling := .Values.query.autoscaling }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "sketchd.metadata" (list . "query") | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "sketchd.name" . }}-query }
  {{- include "sketchd.fields" (pick $scaling "minReplicas" "maxReplicas" "behavior") | indent 2 }}
  metrics:
    # The container's own use, since a sidecar without a CPU request would leave the pod's undefined.
    - type: ContainerResource
      containerResource:
        name: cpu
        container: query
        target: { type: Utilization, averageUtilization: {{ $scaling.targetCPUUtilizationPercentage }} }
{{- end }}
