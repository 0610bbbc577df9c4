{{- if (.Values.backup).enabled }}
{{- $backup := .Values.backup }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "sketchd.metadata" (list . "backup") | nindent 2 }}
spec:
  {{- include "sketchd.fields" (pick $backup "schedule" "timeZone" "suspend") | indent 2 }}
  concurrencyPolicy: Forbid
  jobTemplate:
    metadata:
      labels:
        {{- include "sketchd.labels" (list . "backup") | nindent 8 }}
    spec:
      # A backup fails if a merger stops meanwhile. The default of six retries, over ten minutes, outlasts that.
      activeDeadlineSeconds: {{ int $backup.activeDeadlineSeconds }}
      template:
        metadata:
          {{- include "sketchd.podMetadata" (list . dict "backup") | nindent 10 }}
        spec:
          {{- include "sketchd.podBasics" . | nindent 10 }}
          {{- include "sketchd.fields" (pick $backup "nodeSelector" "tolerations" "affinity" "priorityClassName") | indent 10 }}
          restartPolicy: Never
          containers:
            - name: backup
              {{- include "sketchd.containerBasics" . | nindent 14 }}
              workingDir: /backups
              command:
                - sh
                - -euc
                - |
                  # The names sort by time, and the pattern matches neither another release's files nor renamed ones.
                  pattern="$NAME-????????T??????Z.backup"
                  # A job that was killed leaves its unfinished file.
                  find . -maxdepth 1 -name "$pattern.*.partial" -mmin +60 -delete

                  SKETCHD_TOKEN=$(grep -m 1 -o '[^[:space:]]\+' "$WRITE_TOKEN_FILE")
                  export SKETCHD_TOKEN
                  sketchd backup "$NAME-$(date -u +%Y%m%dT%H%M%SZ).backup" &
                  trap 'kill $!; wait; exit 1' TERM
                  wait $!

                  # Only a backup that succeeded gets here.
                  find . -maxdepth 1 -name "$pattern" | sort -r | tail -n "+$((KEEP + 1))" | xargs -r rm -v
              env:
                {{- include "sketchd.clientEnv" . | nindent 16 }}
                - { name: NAME, value: {{ include "sketchd.name" . | quote }} }
                - { name: KEEP, value: "{{ int $backup.keep }}" }
                {{- with $backup.env }}
                {{- toYaml . | nindent 16 }}
                {{- end }}
              {{- include "sketchd.fields" (pick $backup "resources") | indent 14 }}
              volumeMounts:
                - { name: backups, mountPath: /backups }
                - { name: secrets, mountPath: /run/sketchd, readOnly: true }
          volumes:
            - { name: backups, persistentVolumeClaim: { claimName: {{ quote $backup.existingClaim }} } }
            - {{ include "sketchd.clientVolume" (list . "writeToken") | indent 14 | trim }}
{{- end }}
