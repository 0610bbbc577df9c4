{{- if .Values.keda.enabled }}
{{- $config := .Values.config }}
{{- $kafka := $config.kafka }}
{{- $sasl := $kafka.sasl | default dict }}
{{- $isIam := eq ($sasl.mechanism | default "") "aws-iam" }}
{{- $name := printf "%s-worker" (include "sketchd.name" .) }}

{{- /* A source without a sketch has no workers, so its lag would never fall. */}}
{{- $topics := dict }}
{{- range $config.sketches }}
  {{- $source := .source }}
  {{- with (get $config.sources $source | default dict).topic }}
    {{- $_ := set $topics $source . }}
  {{- end }}
{{- end }}
{{- if not $topics }}
  {{- fail "keda.enabled needs a lag to watch: add a sketch whose source has a topic, or set keda.enabled=false" }}
{{- end }}
{{- if gt (int .Values.keda.minReplicas) (int .Values.keda.maxReplicas) }}
  {{- fail "keda.minReplicas is above keda.maxReplicas: lower the one or raise the other" }}
{{- end }}
{{- if list $kafka.brokers $kafka.prefix $topics $sasl | toJson | contains "${" }}
  {{- fail "KEDA can't read a ${VARIABLE}: write out config.kafka's brokers, prefix and sasl, and the sources' topics" }}
{{- end }}
{{- if $sasl.tokenFile }}
  {{- fail "KEDA can't log in with a token file: use tokenUrl in config.kafka.sasl, or set keda.enabled=false" }}
{{- end }}
{{- range $setting, $value := kindIs "map" $kafka.ssl | ternary $kafka.ssl dict }}
  {{- if kindIs "string" $value }}
    {{- fail (printf "KEDA can't read the file config.kafka.ssl.%s: put it in a Secret, and write { secret: NAME, key: KEY }" $setting) }}
  {{- end }}
{{- end }}
{{- range $kafka.brokers }}
  {{- if regexMatch "^[\\w-]+:\\d+$" . }}
    {{- fail (printf "KEDA runs in another namespace, where the broker %s is unknown: write it as SERVICE.NAMESPACE.svc:PORT" .) }}
  {{- end }}
{{- end }}

{{- $credentials := dict }}
{{- if kindIs "map" $kafka.ssl }}
  {{- $credentials = deepCopy $kafka.ssl }}
{{- end }}
{{- $extensions := list }}
{{- range $key, $value := $sasl.extensions }}
  {{- $extensions = append $extensions (printf "%s=%s" $key $value) }}
{{- end }}
{{- $parameters := dict
  "username" ($sasl.username | default $sasl.clientId)
  "password" ($sasl.password | default $sasl.clientSecret)
  "oauthTokenEndpointUri" $sasl.tokenUrl
  "scopes" ($sasl.scope | default "" | replace " " ",")
  "oauthExtensions" (join "," $extensions)
}}
{{- $texts := dict }}
{{- range $parameter, $value := $parameters }}
  {{- if kindIs "map" $value }}
    {{- $_ := set $credentials $parameter $value }}
  {{- else if $value }}
    {{- $_ := set $credentials $parameter (dict "secret" $name "key" $parameter) }}
    {{- $_ := set $texts $parameter (b64enc $value) }}
  {{- end }}
{{- end }}
{{- with $texts }}
# KEDA takes these settings only by reference.
apiVersion: v1
kind: Secret
metadata:
  {{- include "sketchd.metadata" (list $ "worker") | nindent 2 }}
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- if or $credentials $isIam }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "sketchd.metadata" (list $ "worker") | nindent 2 }}
spec:
  {{- if $isIam }}
  podIdentity: { provider: aws }
  {{- end }}
  {{- with $credentials }}
  secretTargetRef:
    {{- range $parameter, $reference := . }}
    - { parameter: {{ $parameter }}, name: {{ quote $reference.secret }}, key: {{ quote $reference.key }} }
    {{- end }}
  {{- end }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "sketchd.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef: { name: {{ $name }} }
  minReplicaCount: {{ .Values.keda.minReplicas }}
  maxReplicaCount: {{ .Values.keda.maxReplicas }}
  triggers:
    {{- range $source, $topic := $topics }}
    - type: kafka
      metadata:
        bootstrapServers: {{ join "," $kafka.brokers | quote }}
        consumerGroup: {{ printf "%s-workers-%s" ($kafka.prefix | default "sketchd") $source | quote }}
        {{- /* Without a topic, KEDA watches all those for which the group has offsets. */}}
        {{- if kindIs "string" $topic }}
        topic: {{ quote $topic }}
        {{- end }}
        lagThreshold: {{ int64 $.Values.keda.lagPerWorker | quote }}
        offsetResetPolicy: earliest
        # The scaler's default protocol version is older than any that Kafka 4 supports.
        version: 2.1.0
        {{- if or $kafka.ssl (kindIs "map" $kafka.ssl) }}
        tls: enable
        {{- end }}
        {{- with $kafka.sasl }}
        sasl: {{ get (dict "plain" "plaintext" "scram-sha-256" "scram_sha256" "scram-sha-512" "scram_sha512") .mechanism | default "oauthbearer" }}
        {{- end }}
        {{- if $isIam }}
        saslTokenProvider: aws_msk_iam
        awsRegion: {{ quote $sasl.region }}
        {{- end }}
      {{- if or $credentials $isIam }}
      authenticationRef: { name: {{ $name }} }
      {{- end }}
    {{- end }}
{{- end }}
