{{/* What all pods have in common. */}}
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
{{- $image := .Values.image -}}
image: {{ list (printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion)) $image.digest | compact | join "@" | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* The labels and annotations of a role's or a backup's pod. Takes (list $ ANNOTATIONS COMPONENT). */}}
{{- define "sketchd.podMetadata" -}}
{{- $values := (first .).Values }}
{{- $own := get $values (last .) }}
{{- $labels := include "sketchd.selector" . | fromYaml }}
{{- $annotations := index . 1 }}
{{- range list $own $values }}
  {{- $labels = merge $labels (.podLabels | default dict) (.commonLabels | default dict) }}
  {{- $annotations = merge $annotations (.podAnnotations | default dict) }}
{{- end }}
{{- include "sketchd.fields" (dict "labels" $labels "annotations" $annotations) | trim }}
{{- end }}

{{/*
The volume for /run/sketchd. Takes (list $ FILES), each with a `path` and either a `secret` and `key` or an `audience`.
The kubelet updates the files when a Secret changes, unless the volume is mounted with a subPath.
*/}}
{{- define "sketchd.secretsVolume" -}}
name: secrets
projected:
  {{- /* 0440, or 0444 where no fsGroup may make the files the group's. */}}
  defaultMode: {{ if ((first .).Values.podIds).fsGroup }}288{{ else }}292{{ end }}
  sources:
    {{- range last . }}
    {{- if .audience }}
    - serviceAccountToken: { audience: {{ quote .audience }}, path: {{ .path }} }
    {{- else }}
    - secret: { name: {{ quote .secret }}, items: [{ key: {{ quote .key }}, path: {{ .path }} }] }
    {{- end }}
    {{- end }}
{{- end }}

{{/* For the pods that call the query Service: their variables, and (list $ TOKEN...) for their volume. */}}
{{- define "sketchd.clientEnv" -}}
- { name: SKETCHD_URL, value: "{{ include "sketchd.scheme" . }}://{{ include "sketchd.queryHost" . }}:7480" }
- { name: WRITE_TOKEN_FILE, value: /run/sketchd/writeToken }
{{- if .Values.tls.secret }}
- { name: NODE_EXTRA_CA_CERTS, value: /run/sketchd/ca.crt }
{{- end }}
{{- end }}

{{- define "sketchd.clientVolume" -}}
{{- $values := (first .).Values }}
{{- $files := list }}
{{- range rest . }}
  {{- $files = append $files (dict "secret" $values.auth.secret "key" . "path" .) }}
{{- end }}
{{- with $values.tls.secret }}
  {{- $files = append $files (dict "secret" . "key" "ca.crt" "path" "ca.crt") }}
{{- end }}
{{- include "sketchd.secretsVolume" (list (first .) $files) }}
{{- end }}

{{/*
Takes (list $ ROLE), and renders as JSON the lists that a user adds for all roles, followed by the role's own.
An entry of the role replaces a shared one with the same name or, for a mount, the same path.
*/}}
{{- define "sketchd.extras" -}}
{{- $values := (first .).Values }}
{{- $extras := dict }}
{{- range $list, $key := dict "env" "name" "envFrom" "" "initContainers" "name" "extraVolumes" "name" "extraVolumeMounts" "mountPath" }}
  {{- $own := get (get $values (last $)) $list | default list }}
  {{- $shared := get $values $list | default list }}
  {{- range $entry := $own }}
    {{- range $shared }}
      {{- if and $key (eq (get . $key) (get $entry $key)) }}
        {{- $shared = without $shared . }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- $_ := set $extras $list (concat $shared $own | default list) }}
{{- end }}
{{- toJson $extras }}
{{- end }}

{{/* A role's pod template. Takes (list $ ROLE). */}}
{{- define "sketchd.pod" -}}
{{- $root := first . }}
{{- $role := last . }}
{{- $values := $root.Values }}
{{- $own := get $values $role }}
{{- $name := include "sketchd.name" $root }}
{{- $scheme := include "sketchd.scheme" $root }}
{{- $resolved := include "sketchd.resolved" . | fromJson }}
{{- $extras := include "sketchd.extras" . | fromJson }}
{{- $basics := include "sketchd.containerBasics" $root | fromYaml }}
{{- $selector := dict "matchLabels" (include "sketchd.selector" . | fromYaml) }}
{{- $preStop := eq $role "query" | ternary (dig "preStopSeconds" 10 $own | int) 0 }}
{{- $dnsWait := and (eq $role "merger") (gt (int $own.replicas) 1) | ternary (dig "dnsCacheSeconds" 30 $own | int) 0 -}}
metadata:
  {{- /* A process reads its configuration once, so a change must replace the pods. */}}
  {{- $checksum := dict "checksum/config" (include "sketchd.files" . | sha256sum) }}
  {{- include "sketchd.podMetadata" (list $root $checksum $role) | nindent 2 }}
spec:
  {{- include "sketchd.podBasics" $root | nindent 2 }}
  {{- with include "sketchd.serviceAccount" $root }}
  serviceAccountName: {{ quote . }}
  {{- /* The API server fills in this older field. Unless Helm owns it too, it keeps the account through a rollback. */}}
  serviceAccount: {{ quote . }}
  {{- end }}
  {{- /* After the preStop hook, a merger hands over for at most 15 s, and any role stops within 8 s more. */}}
  terminationGracePeriodSeconds: {{ $own.terminationGracePeriodSeconds | default (add 30 $preStop) | int }}
  {{- with pick $own "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- $spread := list }}
  {{- range $values.spreadOver }}
    {{- $constraint := dict "topologyKey" . "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" }}
    {{- /* Old pods that are about to go must not count, or a rollout leaves the new ones skewed. */}}
    {{- $spread = append $spread ($own.storage | empty | ternary (dict "matchLabelKeys" (list "pod-template-hash")) dict | merge $constraint) }}
  {{- end }}
  {{- with $own.topologySpreadConstraints | default $spread }}
  topologySpreadConstraints:
    {{- range . }}
    - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $selector) | toYaml | indent 6 | trim }}
    {{- end }}
  {{- end }}
  {{- if or $extras.initContainers $dnsWait }}
  initContainers:
    {{- range $extras.initContainers }}
    - {{ set . "securityContext" (.securityContext | default $basics.securityContext) | toYaml | indent 6 | trim }}
    {{- end }}
    {{- if $dnsWait }}
    # A new pod has its predecessor's name and another address. It must get no shard while DNS caches have the old one.
    - name: wait-for-dns
      {{- toYaml $basics | nindent 6 }}
      command: [sleep, "{{ $dnsWait }}"]
      resources:
        {{- toYaml $own.resources | nindent 8 }}
    {{- end }}
  {{- end }}
  containers:
    - name: {{ $role }}
      {{- toYaml $basics | nindent 6 }}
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
        {{- with concat $resolved.env $extras.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $extras.envFrom }}
      envFrom:
        {{- toYaml . | nindent 8 }}
      {{- end }}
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
      {{- if $preStop }}
      # Requests keep arriving until every node has removed the pod from its endpoints.
      lifecycle: { preStop: { sleep: { seconds: {{ $preStop }} } } }
      {{- end }}
      resources:
        {{- toYaml $own.resources | nindent 8 }}
      volumeMounts:
        - { name: config, mountPath: /etc/sketchd, readOnly: true }
        - { name: tmp, mountPath: /tmp }
        - { name: secrets, mountPath: /run/sketchd, readOnly: true }
        {{- if $own.storage }}
        - { name: data, mountPath: /data }
        {{- end }}
        {{- with $extras.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - { name: config, configMap: { name: {{ $name }}-{{ $role }} } }
    - { name: tmp, emptyDir: { sizeLimit: 1Gi } }
    - {{ include "sketchd.secretsVolume" (list $root $resolved.files) | indent 6 | trim }}
    {{- with $extras.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
