{{/* What the roles' pods and the test's have in common. */}}
{{- define "sketchd.podBasics" -}}
# Beside a Service named sketchd, Kubernetes would set SKETCHD_PORT to a URL.
enableServiceLinks: false
automountServiceAccountToken: false
securityContext:
  runAsNonRoot: true
  seccompProfile: { type: RuntimeDefault }
  fsGroupChangePolicy: OnRootMismatch
  {{- range $name, $id := .Values.podIds }}
  {{ $name }}: {{ int64 $id }}
  {{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "sketchd.containerBasics" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* A role's pod template. Takes (list $ ROLE). */}}
{{- define "sketchd.pod" -}}
{{- $root := first . }}
{{- $role := last . }}
{{- $values := $root.Values }}
{{- $own := get $values $role }}
{{- $name := include "sketchd.name" $root }}
{{- $scheme := include "sketchd.scheme" $root }}
{{- $resolved := include "sketchd.resolved" $root | fromJson -}}
metadata:
  labels:
    {{- merge (include "sketchd.selector" . | fromYaml) $values.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- /* A process reads its configuration once, so a change must replace the pods. */}}
    {{- $checksum := dict "checksum/config" (include "sketchd.files" $root | sha256sum) }}
    {{- merge $checksum $values.podAnnotations | toYaml | nindent 4 }}
spec:
  {{- include "sketchd.podBasics" $root | nindent 2 }}
  {{- with include "sketchd.serviceAccount" $root }}
  serviceAccountName: {{ quote . }}
  {{- end }}
  # sketchd takes at most 8 s to stop, after the preStop hook.
  terminationGracePeriodSeconds: 30
  {{- with pick $own "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- with $values.spreadOver }}
  topologySpreadConstraints:
    {{- range . }}
    - topologyKey: {{ quote . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "sketchd.selector" (list $root $role) | nindent 10 }}
    {{- end }}
  {{- end }}
  containers:
    - name: {{ $role }}
      {{- include "sketchd.containerBasics" $root | nindent 6 }}
      args:
        - {{ $role }}
        - --config=/etc/sketchd/sketchd.yaml
        - {{ printf "--host=%s" $values.host | quote }}
        - --port=7480
        - --log-level={{ $values.logLevel }}
        {{- if $own.storage }}
        - --data-dir=/data/sketchd
        {{- end }}
        {{- if eq $role "merger" }}
        - --advertise={{ $scheme }}://$(POD_NAME).{{ $name }}-merger.{{ $root.Release.Namespace }}.svc:7480
        {{- end }}
        {{- if $own.redis }}
        - --redis-port=6379
        {{- end }}
      env:
        - name: POD_NAME
          valueFrom: { fieldRef: { fieldPath: metadata.name } }
        {{- toYaml $resolved.env | nindent 8 }}
      ports:
        - { name: http, containerPort: 7480 }
        {{- if $own.redis }}
        - { name: redis, containerPort: 6379 }
        {{- end }}
      startupProbe:
        httpGet: { path: /healthz, port: http, scheme: {{ upper $scheme }} }
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 900
      livenessProbe:
        httpGet: { path: /healthz, port: http, scheme: {{ upper $scheme }} }
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: { path: /readyz, port: http, scheme: {{ upper $scheme }} }
        periodSeconds: 5
        timeoutSeconds: 5
        {{- if $own.storage }}
        # Until it joins its consumer group, a new pod looks idle and so ready, and a rollout would go on too soon.
        initialDelaySeconds: 15
        {{- end }}
      {{- if eq $role "query" }}
      # Requests keep arriving until every node has removed the pod from its endpoints.
      lifecycle: { preStop: { sleep: { seconds: 5 } } }
      {{- end }}
      resources:
        {{- toYaml $own.resources | nindent 8 }}
      volumeMounts:
        - { name: config, mountPath: /etc/sketchd, readOnly: true }
        - { name: tmp, mountPath: /tmp }
        {{- if $resolved.files }}
        - { name: secrets, mountPath: /run/sketchd, readOnly: true }
        {{- end }}
        {{- if $own.storage }}
        - { name: data, mountPath: /data }
        {{- end }}
  volumes:
    - { name: config, configMap: { name: {{ $name }} } }
    - { name: tmp, emptyDir: { sizeLimit: 1Gi } }
    {{- with $resolved.files }}
    - name: secrets
      projected:
        defaultMode: 288 # 0440
        sources:
          {{- range . }}
          {{- if .audience }}
          - serviceAccountToken: { audience: {{ quote .audience }}, path: {{ .path }} }
          {{- else }}
          - secret: { name: {{ quote .secret }}, items: [{ key: {{ quote .key }}, path: {{ .path }} }] }
          {{- end }}
          {{- end }}
    {{- end }}
{{- end }}
