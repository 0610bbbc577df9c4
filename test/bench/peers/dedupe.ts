// sketchd's dedupe stage beside Kafka Streams with a RocksDB window store, both exactly once. Each runs through all
// rounds on a topic of its own. A round is written in transactions, so that it appears at once, as a backlog.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { crc32c } from "@node-rs/crc32";
import { untilIdle } from "../installation.ts";
import { asNdjson, type View, views } from "../workload.ts";
import { eventsPerCpuSecond, logged, meter, sum, type Usage, USAGE_HEAD, usageCells } from "./meter.ts";
import { javaProgram, type Program, withWarmProgram } from "./programs.ts";
import type { Context, Result, Row } from "./section.ts";
import { eventually, withProcesses } from "./sketchd.ts";
import { createTopic, deleteTopics, startProducing } from "./topics.ts";

const EVENTS = 1_000_000;
const WARM_UP_EVENTS = 600_000;
const IDS_HELD = 20_000_000;
/** One event in this many is a copy, of any earlier one. */
const COPY_STEP = 20;
const LINES_PER_CHUNK = 250;
const IDLE_WITHIN_MS = 120_000;
/** Answering for its metrics costs sketchd CPU time, which the peer has no counterpart of. */
const POLL_MS = 200;
const PEER = "Kafka Streams";
const STREAMS_JVM = ["-XX:+UseSerialGC", "-Xms256m", "-Xmx256m", "-Xmn128m", "-XX:+UseTransparentHugePages"];

/** A checksum of a set of events, which doesn't depend on their order. */
class Digest {
  count = 0;
  checksum = 0;

  add(event: string): void {
    this.count++;
    this.checksum = (this.checksum + crc32c(event)) % 2 ** 52;
  }
}

interface Round {
  readonly chunks: readonly Buffer[];
  readonly events: number;
  readonly unique: Digest;
}

/** One endless stream of page views. */
class Workload {
  /** The distinct ids so far. */
  ids = 0;
  readonly #views = views(Number.MAX_SAFE_INTEGER);
  /** The events that copies are drawn from: an even sample of all so far. */
  readonly #sample: string[] = [];

  round(events: number): Round {
    const unique = new Digest();
    const lines = Array.from({ length: events }, (_, at) => {
      if ((at + 1) % COPY_STEP === 0) return this.#sample[crc32c(`${this.ids}`) % this.#sample.length];
      const { json } = this.#next();
      unique.add(json);
      return json;
    });
    return { chunks: [...asNdjson(lines, LINES_PER_CHUNK)], events, unique };
  }

  /** New events that have nothing but their id. Their copies in later rounds are whole page views. */
  *bareIds(count: number): Generator<string> {
    for (let at = 0; at < count; at++) yield `{"event_id":"${this.#next().id}"}`;
  }

  #next(): View {
    const { value } = this.#views.next();
    // Copying flattens the string, whose parts would take several times its size.
    if (this.ids++ % COPY_STEP === 0) this.#sample.push(Buffer.from(value.json).toString());
    return value;
  }
}

interface Contender {
  readonly name: string;
  readonly process: { pid: number };
  readonly input: string;
  readonly output: string;
  /** Call before so many more events can be read. The function that it returns waits until they are committed. */
  expect(events: number): Promise<() => Promise<unknown>>;
}

/** Checks the output's records that have a timestamp from `sinceMs` on. */
async function checkOutput(
  { brokers }: Context,
  contender: Contender,
  sinceMs: number,
  { unique }: Round,
): Promise<void> {
  const settings = [
    "-X",
    "isolation.level=read_committed",
    "-X",
    "fetch.wait.max.ms=50",
    "-X",
    "queued.min.messages=5000000",
  ];
  const kcat = spawn(
    "kcat",
    ["-C", "-e", "-q", "-b", brokers[0], "-t", contender.output, "-o", `s@${sinceMs}`, ...settings],
    {
      stdio: ["ignore", "pipe", 2],
    },
  );
  const output = new Digest();
  await once(
    createInterface(kcat.stdout).on("line", (event) => output.add(event)),
    "close",
  );
  assert.deepEqual(
    output,
    unique,
    `${contender.name} forwarded ${output.count} events, not the ${unique.count} first occurrences`,
  );
}

async function eventsProcessedBy({ url }: { url: string }): Promise<number> {
  const metrics = await (await fetch(`${url}/metrics`)).text();
  return sum(
    Array.from(metrics.matchAll(/outcome="(?:forwarded|duplicate)"} (\d+)/g), ([, count]) => Number(count)),
  );
}

/** Both contenders read the warm-up, which their topics must already have, before `body` gets them. */
function withContenders<Value>(
  context: Context,
  [own, peers]: readonly string[],
  body: (sketchd: Contender, streams: Contender & Pick<Program, "ask">) => Promise<Value>,
): Promise<Value> {
  const topics = { topic: { name: peers, events: WARM_UP_EVENTS }, warmUps: [] };
  return withWarmProgram(context, javaProgram("Dedupe", STREAMS_JVM), topics, (jvm) =>
    withProcesses(context, async (prefix, start) => {
      await jvm.ask("run");
      const output = `${prefix}-unique`;
      const process = await start("dedupe", {
        sources: { clicks: { topic: own } },
        dedupe: { clicks: { source: "clicks", key: "event_id", within: "1d", order: false, output } },
      });
      let expected = WARM_UP_EVENTS;
      const isDone = async () => (await eventsProcessedBy(process)) >= expected || setTimeout(POLL_MS, false);
      const done = () => eventually(isDone, "the stage to process every event");
      await done();
      return body(
        {
          name: "sketchd",
          process,
          input: own,
          output,
          expect: async (events) => ((expected += events), done),
        },
        {
          name: PEER,
          process: jvm,
          input: peers,
          output: `${jvm.id}-unique`,
          ask: jvm.ask,
          expect: (events) => jvm.ask("expect", events).then(() => () => jvm.ask("run")),
        },
      );
    }),
  );
}

async function measure(context: Context, contender: Contender, round: Round): Promise<Usage> {
  const { name, process, input } = contender;
  const [sinceMs, done] = [Date.now(), await contender.expect(round.events)];
  const commit = await startProducing(context, round.chunks, [
    { topic: input, codec: "none", isTransaction: true },
  ]);
  const usage = await meter(context, { [name]: process }, round.events, () => commit().then(done));
  await checkOutput(context, contender, sinceMs, round);
  return logged(name, usage);
}

/** Resolves with each contender's runs, in their order. */
async function measureRounds(
  context: Context,
  contenders: readonly Contender[],
  workload: Workload,
): Promise<Usage[][]> {
  const runs = contenders.map((): Usage[] => []);
  for (let count = 0; count < context.rounds; count++) {
    const round = workload.round(Math.round(EVENTS * context.scale));
    for (const [at, contender] of contenders.entries())
      runs[at].push(await measure(context, contender, round));
  }
  return runs;
}

export async function dedupe(context: Context): Promise<Result> {
  const workload = new Workload();
  const topics = [await createTopic(context), await createTopic(context)];
  const append = async (chunks: Iterable<Buffer>, to: readonly string[]) =>
    (
      await startProducing(
        context,
        chunks,
        to.map((topic) => ({ topic, codec: "none" })),
      )
    )();
  await append(workload.round(WARM_UP_EVENTS).chunks, topics);

  const [few, many] = await withContenders(context, topics, async (sketchd, streams) => {
    const first = await measureRounds(context, [sketchd, streams], workload);
    const missing = Math.max(Math.round(IDS_HELD * context.scale) - workload.ids, EVENTS / 100);
    const [sinceMs, done] = [Date.now(), await sketchd.expect(missing)];
    await append(asNdjson(workload.bareIds(missing), LINES_PER_CHUNK), [sketchd.input]);
    await Promise.all([done(), streams.ask("fill", sketchd.input, sinceMs, missing)]);
    await Promise.all([sketchd, streams].map(({ process }) => untilIdle(process, IDLE_WITHIN_MS)));
    console.error(`  both hold ${workload.ids} ids, after ${Math.round((Date.now() - sinceMs) / 1000)} s`);
    return [first, await measureRounds(context, [sketchd, streams], workload)];
  });
  for (const topic of topics) await deleteTopics(context, topic);

  const held = `with ${(IDS_HELD * context.scale) / 1e6}M ids held`;
  const rowOf = (measure: string, runs: Usage[][]): Row => {
    const [sketchd, figure] = runs.map(eventsPerCpuSecond);
    return {
      measure,
      unit: "events a CPU second",
      sketchd,
      peer: { name: PEER, figure },
      target: { atLeast: 3 },
    };
  };
  const cellsOf = (runs: Usage[][], suffix = "") =>
    ["sketchd", PEER].map((name, at) => [name + suffix, ...usageCells(runs[at])]);
  const rows = [rowOf("Dedupe", few), rowOf(`Dedupe, ${held}`, many)];
  const events = Math.round(EVENTS * context.scale).toLocaleString("en");
  return {
    rows,
    tables: [
      {
        caption: `Dedupe: ${events} events a round, uncompressed, of which one in ${COPY_STEP} is a copy.`,
        head: ["Contender", ...USAGE_HEAD],
        rows: [...cellsOf(few), ...cellsOf(many, `, ${held}`)],
      },
    ],
    bars: [
      {
        title: "Dedupe, events a CPU second (more is better)",
        figures: { sketchd: rows[0].sketchd, [PEER]: rows[0].peer.figure },
      },
    ],
  };
}
