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
  {{- $paths := dict "sasl.tokenFile" ($cluster.sasl).tokenFile }}
  {{- range $setting, $value := kindIs "map" $cluster.ssl | ternary $cluster.ssl dict }}
    {{- $_ := set $paths (printf "ssl.%s" $setting) $value }}
  {{- end }}
  {{- range $setting, $path := $paths }}
    {{- $isMissing := kindIs "string" $path }}
    {{- range $.Values.extraVolumeMounts }}
      {{- $isMissing = and $isMissing (not (hasPrefix (printf "%s/" (trimSuffix "/" .mountPath)) (printf "%s/" $path))) }}
    {{- end }}
    {{- if $isMissing }}
      {{- $account := eq $setting "sasl.tokenFile" | ternary "write { audience: AUDIENCE } for a service account token, or " "" }}
      {{- fail (printf "%s.%s names a file that no pod has: %swrite { secret: NAME, key: KEY }, or mount it with extraVolumeMounts" $place $setting $account) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if and .Values.rackFrom (hasKey $config.kafka "rack") }}
  {{- fail "rackFrom gives each pod its own rack: leave out config.kafka.rack" }}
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
{{- if and (.Values.serviceAccount).annotations (not (.Values.serviceAccount).create) }}
  {{- fail "serviceAccount.annotations apply only to an account that the chart makes: set serviceAccount.create=true" }}
{{- end }}
{{- if hasKey .Values.files "sketchd.yaml" }}
  {{- fail "files has sketchd.yaml, which the chart writes: put those settings under config" }}
{{- end }}

{{- $shards := $config.kafka.shards | default 12 | int }}
{{- range $role := include "sketchd.roles" . | splitList " " }}
  {{- $own := get $.Values $role }}
  {{- $copies := eq $role "merger" | ternary (include "sketchd.standbys" $ | add1) 1 }}
  {{- $most := mul $shards $copies | add1 }}
  {{- if and (not (has $role (list "worker" "query"))) (gt (int $own.replicas) $most) }}
    {{- fail (printf "%s.replicas is more than %d shards can keep busy: set it to %d or less, which includes a spare" $role $shards $most) }}
  {{- end }}
  {{- $least := eq $role "query" | ternary (dig "preStopSeconds" 10 $own) (eq $role "merger" | ternary 15 0) | add 10 }}
  {{- if lt (int ($own.terminationGracePeriodSeconds | default $least)) $least }}
    {{- fail (printf "%s.terminationGracePeriodSeconds would cut a shutdown short: set it to %d or more" $role $least) }}
  {{- end }}
  {{- range concat ($.Values.extraVolumes | default list) ($own.extraVolumes | default list) }}
    {{- if has .name (list "config" "tmp" "secrets" "data") }}
      {{- fail (printf "extraVolumes has a volume named %s, as the chart has: choose another name" .name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $label := list "name" "instance" "component" "version" "managed-by" }}
  {{- if hasKey ($.Values.commonLabels | default dict) (printf "app.kubernetes.io/%s" $label) }}
    {{- fail (printf "commonLabels has app.kubernetes.io/%s, which the chart sets: leave it out" $label) }}
  {{- end }}
{{- end }}

{{- if (.Values.query.autoscaling).enabled }}
  {{- $resources := .Values.query.resources }}
  {{- if gt (int .Values.query.autoscaling.minReplicas) (int .Values.query.autoscaling.maxReplicas) }}
    {{- fail "query.autoscaling.minReplicas is above maxReplicas: lower the one or raise the other" }}
  {{- end }}
  {{- if not (or (($resources).requests).cpu (($resources).limits).cpu) }}
    {{- fail "query.autoscaling measures CPU against the request: set query.resources.requests.cpu" }}
  {{- end }}
{{- end }}
{{- if and (.Values.ingress).enabled (not .Values.ingress.hosts) }}
  {{- fail "ingress.hosts is empty: list your hosts, as in [{ host: sketchd.example }]" }}
{{- end }}
{{- if and (.Values.backup).enabled (not .Values.backup.existingClaim) }}
  {{- fail "backups need a volume that outlives the release: create a PersistentVolumeClaim, and name it in backup.existingClaim" }}
{{- end }}
{{- if and .Values.serviceMonitor.enabled .Values.networkPolicy.enabled (not .Values.networkPolicy.monitoring) }}
  {{- fail "the NetworkPolicy would keep Prometheus out: name its namespace under networkPolicy.monitoring" }}
{{- end }}
{{- end }}
