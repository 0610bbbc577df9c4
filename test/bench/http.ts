// Posts the workload to a standalone server, beside JSON.parse doing nothing but read the same events.
// The server's time is that of all its threads, from a cold start to a durable, queryable answer.
// Usage: tsx test/bench/http.ts [EVENTS]
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { apiAt, startSketchd, tempDir } from "../support/index.ts";
import { compare, cpuNs } from "./measure.ts";
import { asNdjson, CONFIG, events } from "./workload.ts";

const EVENTS = Number(process.argv[2] ?? 2_000_000);
const EVENTS_PER_BODY = 10_000;

const bodies = [...asNdjson(events(EVENTS), EVENTS_PER_BODY)];
const strings = bodies.flatMap((body) => body.toString().trimEnd().split("\n"));

async function postAll(): Promise<number> {
  const dataDir = tempDir();
  const server = await startSketchd("serve", { config: CONFIG, dataDir });
  const api = apiAt(server.url);
  const before = await api.metric("process_cpu_seconds_total");
  for (const body of bodies) await api.post("clicks", body);
  assert.ok((await api.count("visitors")).count > 0);
  const seconds = (await api.metric("process_cpu_seconds_total")) - before;
  for (const name of Object.keys(CONFIG.sketches))
    assert.equal((await api.status()).sketches[name].added, EVENTS);
  await server.stop();
  rmSync(dataDir, { recursive: true });
  return seconds * 1e9;
}

await compare(EVENTS, 1, {
  "JSON.parse alone": () => cpuNs(() => strings.forEach((text) => JSON.parse(text))),
  "standalone over HTTP": postAll,
});
