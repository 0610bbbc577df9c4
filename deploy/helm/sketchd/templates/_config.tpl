{{/*
Renders as JSON: `config`, in which each reference to a Secret has become a file's path or a variable,
and the `files` and `env` that a pod needs for those.
*/}}
{{- define "sketchd.resolved" -}}
{{- include "sketchd.validate" . }}
{{- $config := deepCopy .Values.config }}
{{- $files := list }}
{{- $variables := dict }}

{{- $_ := set $config "auth" dict }}
{{- range $key := list "readToken" "writeToken" "clusterToken" }}
  {{- $name := snakecase $key | upper }}
  {{- $_ := set $variables $name (dict "secret" $.Values.auth.secret "key" $key) }}
  {{- $_ := set $config.auth $key (printf "${%s}" $name) }}
{{- end }}

{{- with .Values.tls.secret }}
  {{- $_ := set $config "tls" dict }}
  {{- range $setting, $key := dict "cert" "tls.crt" "key" "tls.key" "ca" "ca.crt" }}
    {{- $files = append $files (dict "secret" $.Values.tls.secret "key" $key "path" $key) }}
    {{- $_ := set $config.tls $setting (printf "/run/sketchd/%s" $key) }}
  {{- end }}
{{- end }}

{{- /* Peers are numbered, since a region's name may not be valid in a variable's name. */}}
{{- $clusters := dict "kafka" $config.kafka }}
{{- range $number, $region := keys ($config.peers | default dict) | sortAlpha }}
  {{- $_ := set $clusters (printf "peer%d" $number) (get $config.peers $region) }}
{{- end }}
{{- range $id, $cluster := $clusters }}
  {{- if kindIs "map" $cluster.ssl }}
    {{- range $setting, $reference := $cluster.ssl }}
      {{- $path := printf "%s-%s.pem" $id $setting }}
      {{- $files = append $files (merge (dict "path" $path) $reference) }}
      {{- $_ := set $cluster.ssl $setting (printf "/run/sketchd/%s" $path) }}
    {{- end }}
  {{- end }}
  {{- range $setting, $reference := $cluster.sasl }}
    {{- if eq $setting "tokenFile" }}
      {{- $path := printf "%s-token" $id }}
      {{- $files = append $files (merge (dict "path" $path) $reference) }}
      {{- $_ := set $cluster.sasl $setting (printf "/run/sketchd/%s" $path) }}
    {{- else if and (kindIs "map" $reference) (ne $setting "extensions") }}
      {{- $name := printf "%s_%s" $id $setting | upper }}
      {{- $_ := set $variables $name $reference }}
      {{- $_ := set $cluster.sasl $setting (printf "${%s}" $name) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $env := list }}
{{- range $name, $reference := $variables }}
  {{- $from := dict "secretKeyRef" (dict "name" $reference.secret "key" $reference.key) }}
  {{- $env = append $env (dict "name" $name "valueFrom" $from) }}
{{- end }}
{{- dict "config" $config "files" $files "env" (concat $env .Values.env) | toJson }}
{{- end }}

{{/* The ConfigMap's files. */}}
{{- define "sketchd.files" -}}
{{- $config := (include "sketchd.resolved" . | fromJson).config -}}
sketchd.yaml: |
  {{- if .Values.helmTest.enabled }}
  {{- $_ := set $config "sources" (set ($config.sources | default dict) "helm-test" dict) }}
  {{- omit $config "sketches" | toYaml | nindent 2 }}
  {{- /* The test's sketch comes last, so that lists of sketches begin with the user's own. */}}
  sketches:
    {{- with $config.sketches }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
    helm-test: { source: helm-test, type: bloom, key: id, capacity: 100000, retain: 1h }
  {{- else }}
  {{- toYaml $config | nindent 2 }}
  {{- end }}
{{- with .Values.files }}
{{ toYaml . }}
{{- end }}
{{- end }}
