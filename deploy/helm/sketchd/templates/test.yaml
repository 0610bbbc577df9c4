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
          import { readFileSync } from "node:fs";
          import { setTimeout as sleep } from "node:timers/promises";

          const { SKETCHD_URL, READ_TOKEN_FILE, WRITE_TOKEN_FILE } = process.env;
          const firstToken = (file) => readFileSync(file, "utf8").match(/\S+/)[0];
          const [READ_TOKEN, WRITE_TOKEN] = [READ_TOKEN_FILE, WRITE_TOKEN_FILE].map(firstToken);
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
        {{- include "sketchd.clientEnv" . | nindent 8 }}
        - { name: READ_TOKEN_FILE, value: /run/sketchd/readToken }
      resources:
        requests: { cpu: 50m, memory: 128Mi }
        limits: { memory: 256Mi }
      volumeMounts:
        - { name: secrets, mountPath: /run/sketchd, readOnly: true }
  volumes:
    - {{ include "sketchd.clientVolume" (list . "readToken" "writeToken") | indent 6 | trim }}
{{- end }}
