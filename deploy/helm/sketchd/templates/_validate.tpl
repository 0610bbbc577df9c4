{{/* The checks that values.schema.json can't express, or for which it can't give a helpful message. */}}
{{- define "sketchd.validate" }}
{{- $config := .Values.config }}
{{- if not ($config.kafka).brokers }}
  {{- fail "config.kafka.brokers is empty: list your brokers, as in [kafka.kafka.svc:9092]" }}
{{- end }}
{{- if or (hasKey $config "auth") (not .Values.auth.secret) }}
  {{- fail "tokens come from a Secret: set auth.secret to one with readToken, writeToken and clusterToken, and leave out config.auth" }}
{{- end }}
{{- if hasKey $config "tls" }}
  {{- fail "certificates come from a Secret: set tls.secret to one with tls.crt, tls.key and ca.crt, and leave out config.tls" }}
{{- end }}

{{- $clusters := dict "config.kafka" $config.kafka }}
{{- range $region, $peer := $config.peers }}
  {{- if or (not $config.region) (eq $region $config.region) }}
    {{- fail "config.peers needs config.region: give this region a name that none of its peers has" }}
  {{- end }}
  {{- $_ := set $clusters (printf "config.peers.%s" $region) $peer }}
{{- end }}
{{- range $place, $cluster := $clusters }}
  {{- range $setting, $value := pick ($cluster.sasl | default dict) "password" "clientSecret" }}
    {{- if not (kindIs "map" $value) }}
      {{- fail (printf "%s.sasl.%s would be readable in a ConfigMap: put it in a Secret, and write { secret: NAME, key: KEY }" $place $setting) }}
    {{- end }}
  {{- end }}
  {{- if kindIs "string" ($cluster.sasl).tokenFile }}
    {{- fail (printf "%s.sasl.tokenFile names a file that no pod has: write { audience: AUDIENCE } for a service account token, or { secret: NAME, key: KEY }" $place) }}
  {{- end }}
  {{- range $setting, $value := kindIs "map" $cluster.ssl | ternary $cluster.ssl dict }}
    {{- if not (kindIs "map" $value) }}
      {{- fail (printf "%s.ssl.%s names a file that no pod has: put it in a Secret, and write { secret: NAME, key: KEY }" $place $setting) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $sources := $config.sources | default dict }}
{{- range $name, $source := $sources }}
  {{- $registry := ($source | default dict).registry | default "" }}
  {{- $password := kindIs "map" $registry | ternary $registry (dict "password" (regexFind ":.*@" (regexReplaceAll "^\\w+://" (toString $registry) ""))) }}
  {{- if and $password.password (not (contains "${" (toString $password.password))) }}
    {{- fail (printf "config.sources.%s.registry has a password that would be readable in a ConfigMap: write ${NAME}, and set NAME from a Secret under env" $name) }}
  {{- end }}
{{- end }}
{{- range $section, $reference := dict "sketches" "source" "dedupe" "source" "outputs" "sketch" }}
  {{- $parent := get (dict "source" "sources" "sketch" "sketches") $reference }}
  {{- range $name, $entry := get $config $section | default dict }}
    {{- if not (hasKey (get $config $parent | default dict) (get $entry $reference)) }}
      {{- fail (printf "config.%s.%s.%s is %q: add that under config.%s, or correct it" $section $name $reference (get $entry $reference) $parent) }}
    {{- end }}
    {{- if or (hasKey ($entry.where | default dict) "true") (hasKey ($entry.where | default dict) "false") }}
      {{- fail (printf "config.%s.%s.where has a field, such as y, n or on, that Helm read as a boolean: put it in quotes" $section $name) }}
    {{- end }}
    {{- if regexMatch "[:,\\[]-?\\d{16,}[,\\]}]" (toJson $entry.where) }}
      {{- fail (printf "config.%s.%s.where has a number so long that Helm may round it: put it in quotes" $section $name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if and .Values.helmTest.enabled (or (hasKey $sources "helm-test") (hasKey ($config.sketches | default dict) "helm-test")) }}
  {{- fail "the name helm-test is the chart's: choose another, or set helmTest.enabled=false" }}
{{- end }}
{{- if and .Values.serviceAccount.annotations (not .Values.serviceAccount.create) }}
  {{- fail "serviceAccount.annotations apply only to an account that the chart makes: set serviceAccount.create=true" }}
{{- end }}
{{- if hasKey .Values.files "sketchd.yaml" }}
  {{- fail "files has sketchd.yaml, which the chart writes: put those settings under config" }}
{{- end }}

{{- $shards := $config.kafka.shards | default 12 | int }}
{{- range $role := without (include "sketchd.roles" . | splitList " ") "worker" "query" }}
  {{- if gt (int (get $.Values $role).replicas) (add1 $shards) }}
    {{- fail (printf "%s.replicas is more than %d shards can keep busy: set it to %d or less, which includes a spare" $role $shards (add1 $shards)) }}
  {{- end }}
{{- end }}
{{- if and .Values.serviceMonitor.enabled .Values.networkPolicy.enabled (not .Values.networkPolicy.monitoring) }}
  {{- fail "the NetworkPolicy would keep Prometheus out: name its namespace under networkPolicy.monitoring" }}
{{- end }}
{{- end }}
