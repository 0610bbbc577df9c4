// Posts the workload to a standalone server, beside JSON.parse doing nothing but read the same events.
// The server's time is that of all its threads, up to a durable, counted answer. Each round fills new sketches.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { apiAt, startSketchd, tempDir } from "../../support/index.ts";
import { timeParsing } from "../measure.ts";
import { asNdjson, CONFIG, events } from "../workload.ts";

/** Each function returns the CPU time of one round, in nanoseconds. */
interface Contenders {
  parse(): number;
  post(round: number): Promise<number>;
}

export async function withPosting<Result>(
  { count, perPost, rounds }: { count: number; perPost: number; rounds: number },
  body: (contenders: Contenders) => Promise<Result>,
): Promise<Result> {
  const bodies = [...asNdjson(events(count), 1000)];
  const posts = Array.from({ length: Math.ceil(count / perPost) }, (_, index) =>
    Buffer.concat(bodies.slice((index * perPost) / 1000, ((index + 1) * perPost) / 1000)),
  );

  const config = { sources: {}, sketches: {} };
  for (let round = 0; round < rounds; round++) {
    config.sources[round] = CONFIG.sources.clicks;
    for (const [name, sketch] of Object.entries(CONFIG.sketches)) {
      config.sketches[name + round] = { ...sketch, source: `${round}` };
    }
  }

  const dataDir = tempDir();
  const server = await startSketchd("serve", { config, dataDir });
  const api = apiAt(server.url);

  async function post(round: number): Promise<number> {
    const before = await api.metric("process_cpu_seconds_total");
    for (const post of posts) await api.post(`${round}`, post);
    assert.ok((await api.count(`visitors${round}`)).count > 0);
    const seconds = (await api.metric("process_cpu_seconds_total")) - before;
    const { sketches } = await api.status();
    for (const name of Object.keys(CONFIG.sketches)) assert.equal(sketches[name + round].added, count);
    return seconds * 1e9;
  }

  try {
    return await body({ parse: () => timeParsing(bodies), post });
  } finally {
    await server.stop();
    rmSync(dataDir, { recursive: true });
  }
}
