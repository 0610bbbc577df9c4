{{/* The release's name, short enough for a role's name and a StatefulSet's revision to follow it in a label. */}}
{{- define "sketchd.name" -}}
{{- contains "sketchd" .Release.Name | ternary .Release.Name (printf "%s-sketchd" .Release.Name) | trunc 41 | trimSuffix "-" -}}
{{- end }}

{{/* The roles that this configuration needs, separated by spaces. */}}
{{- define "sketchd.roles" -}}
worker merger query{{ if .Values.config.peers }} replicator{{ end }}{{ if .Values.config.dedupe }} dedupe{{ end }}
{{- end }}

{{/* The roles' service account. It is empty for the namespace's default one. */}}
{{- define "sketchd.serviceAccount" -}}
{{ (.Values.serviceAccount).name | default (ternary "" (include "sketchd.name" .) (not (.Values.serviceAccount).create)) }}
{{- end }}

{{- define "sketchd.scheme" -}}
{{ if .Values.tls.secret }}https{{ else }}http{{ end }}
{{- end }}

{{- define "sketchd.queryHost" -}}
{{ include "sketchd.name" . }}-query.{{ .Release.Namespace }}.svc
{{- end }}

{{/* These three take (list $ ROLE). With "" for the role, they apply to the whole release. */}}
{{- define "sketchd.selector" -}}
app.kubernetes.io/name: sketchd
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{/* Selectors and volume claim templates can't change in an upgrade, so they must never use these. */}}
{{- define "sketchd.labels" -}}
{{- $root := first . }}
{{- $chart := dict "app.kubernetes.io/version" $root.Chart.AppVersion "app.kubernetes.io/managed-by" $root.Release.Service }}
{{- merge (include "sketchd.selector" . | fromYaml) $chart ($root.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{- define "sketchd.metadata" -}}
{{- $root := first . -}}
name: {{ list (include "sketchd.name" $root) (last .) | compact | join "-" }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "sketchd.labels" . | nindent 2 }}
{{- end }}

{{/* The fields of a dict that are not empty. */}}
{{- define "sketchd.fields" -}}
{{- range $name, $value := . }}
{{- with $value }}
{{ dict $name . | toYaml }}
{{- end }}
{{- end }}
{{- end }}
