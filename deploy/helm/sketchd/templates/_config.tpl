{{/* How many standbys a shard has. A lone merger has nowhere to put one. */}}
{{- define "sketchd.standbys" -}}
{{ dig "standbys" (ge (int .Values.merger.replicas) 2 | ternary 1 0) .Values.config.kafka | int }}
{{- end }}

{{/*
Takes (list $ ROLE), and renders as JSON: `config`, in which each reference to a Secret has become a file's path or a
variable, and the `files` and `env` that the role's pods need for those.
*/}}
{{- define "sketchd.resolved" -}}
{{- $root := first . }}
{{- $values := $root.Values }}
{{- include "sketchd.validate" $root }}
{{- $config := deepCopy $values.config }}
{{- $files := list }}
{{- $variables := dict }}
{{- $env := list }}
{{- $_ := set $config.kafka "standbys" (include "sketchd.standbys" $root | int) }}

{{- /* Every role takes the read token, for /metrics. */}}
{{- $tokens := dict "query" (list "writeToken" "clusterToken") "merger" (list "clusterToken") }}
{{- $_ := set $config "auth" dict }}
{{- range $key := prepend (get $tokens (last .) | default list) "readToken" }}
  {{- $files = append $files (dict "secret" $values.auth.secret "key" $key "path" $key) }}
  {{- $_ := set $config.auth $key (list (dict "file" (printf "/run/sketchd/%s" $key))) }}
{{- end }}

{{- if $values.tls.secret }}
  {{- $_ := set $config "tls" dict }}
  {{- range $setting, $key := dict "cert" "tls.crt" "key" "tls.key" "ca" "ca.crt" }}
    {{- $files = append $files (dict "secret" $values.tls.secret "key" $key "path" $key) }}
    {{- $_ := set $config.tls $setting (printf "/run/sketchd/%s" $key) }}
  {{- end }}
{{- end }}

{{- with $values.rackFrom }}
  {{- $field := get (dict "zone" "metadata.labels['topology.kubernetes.io/zone']" "node" "spec.nodeName") . | default . }}
  {{- $env = append $env (dict "name" "POD_RACK" "valueFrom" (dict "fieldRef" (dict "fieldPath" $field))) }}
  {{- $_ := set $config.kafka "rack" "${POD_RACK}" }}
{{- end }}

{{- /* Peers are numbered, since a region's name may not be valid in a variable's name. */}}
{{- $clusters := dict "kafka" $config.kafka }}
{{- range $number, $region := keys ($config.peers | default dict) | sortAlpha }}
  {{- $_ := set $clusters (printf "peer%d" $number) (get $config.peers $region) }}
{{- end }}
{{- range $id, $cluster := $clusters }}
  {{- if kindIs "map" $cluster.ssl }}
    {{- range $setting, $reference := $cluster.ssl }}
      {{- if kindIs "map" $reference }}
        {{- $path := printf "%s-%s.pem" $id $setting }}
        {{- $files = append $files (merge (dict "path" $path) $reference) }}
        {{- $_ := set $cluster.ssl $setting (printf "/run/sketchd/%s" $path) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- range $setting, $reference := $cluster.sasl }}
    {{- if and (kindIs "map" $reference) (eq $setting "tokenFile") }}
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

{{- range $name, $reference := $variables }}
  {{- $from := dict "secretKeyRef" (dict "name" $reference.secret "key" $reference.key) }}
  {{- $env = append $env (dict "name" $name "valueFrom" $from) }}
{{- end }}
{{- dict "config" $config "files" $files "env" $env | toJson }}
{{- end }}

{{/* The files of a role's ConfigMap. Takes (list $ ROLE). */}}
{{- define "sketchd.files" -}}
{{- $values := (first .).Values }}
{{- $config := (include "sketchd.resolved" . | fromJson).config -}}
sketchd.yaml: |
  {{- if $values.helmTest.enabled }}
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
{{- with $values.files }}
{{ toYaml . }}
{{- end }}
{{- end }}
