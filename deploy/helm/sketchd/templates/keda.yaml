{{- if .Values.keda.enabled }}
{{- $config := .Values.config }}
{{- $kafka := $config.kafka }}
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
{{- if list $kafka.brokers $kafka.prefix $topics ($kafka.sasl).username | toJson | contains "${" }}
  {{- fail "KEDA can't read a ${VARIABLE}: write out config.kafka's brokers, prefix and username, and the sources' topics" }}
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
{{- with $kafka.sasl }}
  {{- $_ := set $credentials "password" .password }}
  {{- $_ := set $credentials "username" .username }}
  {{- if not (kindIs "map" .username) }}
  {{- $_ := set $credentials "username" (dict "secret" $name "key" "username") }}
# KEDA takes a user name only by reference.
apiVersion: v1
kind: Secret
metadata:
  {{- include "sketchd.metadata" (list $ "worker") | nindent 2 }}
data:
  username: {{ b64enc .username | quote }}
  {{- end }}
{{- end }}
{{- with $credentials }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "sketchd.metadata" (list $ "worker") | nindent 2 }}
spec:
  secretTargetRef:
    {{- range $parameter, $reference := . }}
    - { parameter: {{ $parameter }}, name: {{ quote $reference.secret }}, key: {{ quote $reference.key }} }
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
        topic: {{ quote $topic }}
        lagThreshold: {{ int64 $.Values.keda.lagPerWorker | quote }}
        offsetResetPolicy: earliest
        # The scaler's default protocol version is older than any that Kafka 4 supports.
        version: 2.1.0
        {{- if or $kafka.ssl (kindIs "map" $kafka.ssl) }}
        tls: enable
        {{- end }}
        {{- with $kafka.sasl }}
        sasl: {{ get (dict "plain" "plaintext" "scram-sha-256" "scram_sha256" "scram-sha-512" "scram_sha512") .mechanism }}
        {{- end }}
      {{- if $credentials }}
      authenticationRef: { name: {{ $name }} }
      {{- end }}
    {{- end }}
{{- end }}
