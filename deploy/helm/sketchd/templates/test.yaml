{{- if .Values.helmTest.enabled }}
apiVersion: v1
kind: Pod
metadata:
  {{- include "sketchd.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    # The pod is kept after a run, for `helm test --logs`.
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "sketchd.podBasics" . | nindent 2 }}
  {{- with pick .Values.query "nodeSelector" "tolerations" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  restartPolicy: Never
  containers:
    - name: test
      {{- include "sketchd.containerBasics" . | nindent 6 }}
      command:
        - node
        - --input-type=module
        - --eval
        - |
          import { randomUUID } from "node:crypto";
          import { setTimeout as sleep } from "node:timers/promises";

          const { SKETCHD_URL, READ_TOKEN, WRITE_TOKEN } = process.env;
          const deadline = Date.now() + 120_000;

          // Repeating a write changes no sketch, so an outage is simply waited out.
          async function post(path, token, body) {
            for (;;) {
              const response = await fetch(SKETCHD_URL + path, {
                method: "POST",
                headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
                body: JSON.stringify(body),
                signal: AbortSignal.timeout(30_000),
              }).catch((error) => new Response(String(error.cause ?? error), { status: 503 }));
              if (response.ok) return response.json();
              console.error(`${path}: ${response.status} ${await response.text()}`);
              if (response.status !== 503 || Date.now() > deadline) process.exit(1);
              await sleep(1000);
            }
          }

          // A Bloom filter is spread by key, so these reach every merger.
          const keys = Array.from({ length: 500 }, () => randomUUID());
          async function found() {
            const { present } = await post("/v1/sketches/helm-test/contains", READ_TOKEN, { keys });
            return present.filter(Boolean).length;
          }

          const before = await found();
          await post("/v1/sources/helm-test/events", WRITE_TOKEN, keys.map((id) => ({ id })));
          const after = await found();
          console.log(`Of ${keys.length} new keys, ${before} were found before they were written, and ${after} after.`);
          process.exitCode = before < keys.length / 10 && after === keys.length ? 0 : 1;
      env:
        - name: SKETCHD_URL
          value: {{ include "sketchd.scheme" . }}://{{ include "sketchd.queryHost" . }}:7480
        - name: READ_TOKEN
          valueFrom: { secretKeyRef: { name: {{ quote .Values.auth.secret }}, key: readToken } }
        - name: WRITE_TOKEN
          valueFrom: { secretKeyRef: { name: {{ quote .Values.auth.secret }}, key: writeToken } }
        {{- if .Values.tls.secret }}
        - { name: NODE_EXTRA_CA_CERTS, value: /run/sketchd/ca.crt }
        {{- end }}
      resources:
        requests: { cpu: 50m, memory: 128Mi }
        limits: { memory: 256Mi }
      {{- with .Values.tls.secret }}
      volumeMounts:
        - { name: ca, mountPath: /run/sketchd, readOnly: true }
  volumes:
    - name: ca
      projected:
        sources:
          - secret: { name: {{ quote . }}, items: [{ key: ca.crt, path: ca.crt }] }
      {{- end }}
{{- end }}
