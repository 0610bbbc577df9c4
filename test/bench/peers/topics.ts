// The topics that contenders read. librdkafka writes them, in the full batches of a producer tuned for throughput.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import type { Admin } from "kafkajs";
import { connectTopics } from "../../support/index.ts";
import { asNdjson, PAGES, views } from "../workload.ts";
import { sum } from "./meter.ts";
import type { Context } from "./section.ts";
import { Truth } from "./truth.ts";

export const PARTITIONS = 4;
export const CODECS = ["none", "lz4"] as const;
export type Codec = (typeof CODECS)[number];

const EVENTS = 10_000_000;
const WARM_UP_EVENTS = 1_000_000;
export const BATCHING = ["-X", "batch.size=262144", "-X", "linger.ms=1000"];

export interface Topic {
  readonly name: string;
  readonly events: number;
}

export interface Backlog extends Topic {
  readonly truth: Truth;
}

export async function withAdmin<Value>(
  { brokers }: Context,
  body: (admin: Admin) => Promise<Value>,
): Promise<Value> {
  const { admin, close } = await connectTopics(brokers);
  return body(admin).finally(close);
}

export async function createTopic({ brokers }: Context): Promise<string> {
  const { create, close } = await connectTopics(brokers);
  return create(PARTITIONS).finally(close);
}

/** Otherwise the broker would compact and flush one contender's topics while the next is being measured. */
export function deleteTopics(context: Context, prefix: string): Promise<void> {
  return withAdmin(context, async (admin) => {
    const topics = (await admin.listTopics()).filter((topic) => topic.startsWith(prefix));
    if (topics.length > 0) await admin.deleteTopics({ topics, timeout: 30_000 });
  });
}

/** The segment files of each partition's log. */
function segmentsOf({ brokerDir }: Context, topic: string, partitions: number): string[][] {
  return Array.from({ length: partitions }, (_, partition) => {
    const folder = join(brokerDir, `${topic}-${partition}`);
    return readdirSync(folder).flatMap((file) => (file.endsWith(".log") ? join(folder, file) : []));
  });
}

/** The size of each partition's log. */
export function bytesOf(context: Context, topic: string, partitions: number): number[] {
  return segmentsOf(context, topic, partitions).map((files) => sum(files.map((file) => statSync(file).size)));
}

/**
 * Reads a topic's files, which every contender does just before it is measured. A virtual machine's host may take back
 * cached pages that have lain unused. The first reader then pays several times as much for copying them from its socket.
 */
export async function pageIn(context: Context, topic: string): Promise<void> {
  const files = segmentsOf(context, topic, PARTITIONS).flat();
  await once(spawn("cat", files, { stdio: "ignore" }), "exit");
}

/** Writes the same unkeyed events to a new topic for each codec, each chunk to the next partition. */
export async function produce(
  context: Context,
  ndjson: Iterable<Buffer> | AsyncIterable<string>,
  codecs: readonly Codec[],
): Promise<string[]> {
  const names = await Promise.all(codecs.map(() => createTopic(context)));
  const targets = names.map((topic, at) => ({ topic, codec: codecs[at] }));
  const finish = await startProducing(context, ndjson, targets);
  await finish();
  return names;
}

/** Writes each chunk to the next partition of every target. The function that it returns ends the producers. */
export async function startProducing(
  context: Context,
  ndjson: Iterable<Buffer> | AsyncIterable<string>,
  targets: readonly { topic: string; codec: Codec; isTransaction?: boolean }[],
): Promise<() => Promise<void>> {
  const producers = Array.from({ length: PARTITIONS }, (_, partition) =>
    targets.map(({ topic, codec, isTransaction }) => {
      const target = ["-b", context.brokers[0], "-t", topic, "-p", `${partition}`];
      const transaction = isTransaction
        ? ["-q", "-m", "60", "-X", `transactional.id=${topic}-${partition}`]
        : [];
      return spawn("kcat", ["-P", ...target, "-z", codec, ...BATCHING, ...transaction], {
        stdio: ["pipe", 2, 2],
      });
    }),
  );
  const exits = producers.flat().map((kcat) => once(kcat, "exit"));
  let chunks = 0;
  for await (const chunk of ndjson) {
    for (const { stdin } of producers[chunks++ % PARTITIONS]) {
      if (!stdin.write(chunk)) await once(stdin, "drain");
    }
    // A pipe with room drains at once, so without this yield no signal would be handled until everything is produced.
    await setImmediate();
  }
  return async () => {
    for (const { stdin } of producers.flat()) stdin.end();
    for (const [code] of await Promise.all(exits)) assert.equal(code, 0, "kcat failed");
  };
}

export async function produceViews(
  context: Context,
  { events, pages = PAGES, seed = 1 }: { events: number; pages?: number; seed?: number },
  codecs: readonly Codec[],
): Promise<Partial<Record<Codec, Backlog>>> {
  const truth = new Truth();
  function* lines() {
    for (const view of views(events, seed, pages)) {
      truth.add(view);
      yield view.json;
    }
  }
  const names = await produce(context, asNdjson(lines(), 250), codecs);
  return Object.fromEntries(codecs.map((codec, at) => [codec, { name: names[at], events, truth }]));
}

let main: ReturnType<typeof produceViews>;
let warmUp: ReturnType<typeof produceViews>;

/** The workload, produced once for all sections. */
export function mainTopics(context: Context) {
  return (main ??= produceViews(context, { events: Math.round(EVENTS * context.scale) }, CODECS));
}

/**
 * The topics that each contender reads before it is measured. A JIT needs as many events in a trial as in a full run.
 */
export function warmUpTopics(context: Context) {
  return (warmUp ??= produceViews(context, { events: WARM_UP_EVENTS, seed: 2 }, CODECS));
}
