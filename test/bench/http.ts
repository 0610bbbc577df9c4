// Posts the workload to a standalone server, beside JSON.parse doing nothing but read the same events.
// The server's time is that of all its threads, up to a durable, counted answer. Each round fills new sketches.
// Usage: tsx test/bench/http.ts [EVENTS] [EVENTS_PER_POST]
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { apiAt, startSketchd, tempDir } from "../support/index.ts";
import { compare, ROUNDS, timeParsing } from "./measure.ts";
import { asNdjson, CONFIG, events } from "./workload.ts";

const EVENTS = Number(process.argv[2] ?? 2_000_000);
const EVENTS_PER_POST = Number(process.argv[3] ?? 100_000);

const bodies = [...asNdjson(events(EVENTS), 1000)];
const posts = Array.from({ length: EVENTS / EVENTS_PER_POST }, (_, index) =>
  Buffer.concat(bodies.slice((index * EVENTS_PER_POST) / 1000, ((index + 1) * EVENTS_PER_POST) / 1000)),
);

const config = { sources: {}, sketches: {} };
for (let round = 0; round < ROUNDS; round++) {
  config.sources[round] = CONFIG.sources.clicks;
  for (const [name, sketch] of Object.entries(CONFIG.sketches)) {
    config.sketches[name + round] = { ...sketch, source: `${round}` };
  }
}

const dataDir = tempDir();
const server = await startSketchd("serve", { config, dataDir });
const api = apiAt(server.url);

async function postAll(round: number): Promise<number> {
  const before = await api.metric("process_cpu_seconds_total");
  for (const post of posts) await api.post(`${round}`, post);
  assert.ok((await api.count(`visitors${round}`)).count > 0);
  const seconds = (await api.metric("process_cpu_seconds_total")) - before;
  const { sketches } = await api.status();
  for (const name of Object.keys(CONFIG.sketches)) assert.equal(sketches[name + round].added, EVENTS);
  return seconds * 1e9;
}

await compare(EVENTS, 1, {
  "JSON.parse alone": () => timeParsing(bodies),
  [`posts of ${EVENTS_PER_POST}`]: postAll,
});
await server.stop();
rmSync(dataDir, { recursive: true });
