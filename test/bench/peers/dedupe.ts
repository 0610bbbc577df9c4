// sketchd's dedupe stage beside Kafka Streams with a RocksDB window store, both exactly once.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { crc32c } from "@node-rs/crc32";
import { GROUPS } from "../../../packages/kafka/src/group/names.ts";
import { apiAt } from "../../support/index.ts";
import { interleave } from "../measure.ts";
import { asNdjson, events } from "../workload.ts";
import { holdGroup } from "./gate.ts";
import { eventsPerCpuSecond, logged, meter, type Usage, USAGE_HEAD, usageCells } from "./meter.ts";
import { javaProgram, withWarmProgram } from "./programs.ts";
import type { Context, Result } from "./section.ts";
import { eventually, withProcesses } from "./sketchd.ts";
import { deleteTopics, produce, type Topic } from "./topics.ts";

const EVENTS = 1_000_000;
const WARM_UP_EVENTS = 300_000;
/** One event in this many is a copy, of any earlier one. */
const COPY_STEP = 20;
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

interface Input extends Topic {
  readonly unique: Digest;
}

async function produceWithCopies(context: Context, count: number): Promise<Input> {
  const unique = new Digest();
  function* lines() {
    const originals = events(count);
    const kept: string[] = [];
    for (let at = 1; at <= count; at++) {
      if (at % COPY_STEP === 0) {
        yield kept[crc32c(`${at}`) % kept.length];
        continue;
      }
      const event = originals.next().value;
      unique.add(event);
      if (at % COPY_STEP === 1) kept.push(event);
      yield event;
    }
  }
  const [name] = await produce(context, asNdjson(lines(), 250), ["none"]);
  return { name, events: count, unique };
}

async function checkOutput({ brokers }: Context, who: string, topic: string, input: Input): Promise<void> {
  const settings = [
    "-X",
    "isolation.level=read_committed",
    "-X",
    "fetch.wait.max.ms=50",
    "-X",
    "queued.min.messages=5000000",
  ];
  const kcat = spawn("kcat", ["-C", "-e", "-q", "-b", brokers[0], "-t", topic, ...settings], {
    stdio: ["ignore", "pipe", 2],
  });
  const output = new Digest();
  await once(
    createInterface(kcat.stdout).on("line", (event) => output.add(event)),
    "close",
  );
  assert.deepEqual(
    output,
    input.unique,
    `${who} forwarded ${output.count} events, not the ${input.unique.count} first occurrences`,
  );
}

async function runSketchd(context: Context, input: Input, warmUp: Input): Promise<Usage> {
  return withProcesses(context, async (prefix, start) => {
    const stage = (source: string) => ({
      source,
      key: "event_id",
      within: "1d",
      order: false,
      output: `${prefix}-${source}-unique`,
    });
    const open = await holdGroup(context, GROUPS.routers(prefix, "clicks", "local"));
    try {
      const dedupe = await start("dedupe", {
        sources: { clicks: { topic: input.name }, warm: { topic: warmUp.name } },
        dedupe: { clicks: stage("clicks"), warm: stage("warm") },
      });
      const counter = (name: string, outcome: string) =>
        apiAt(dedupe.url).metric(`sketchd_dedupe_events_total{dedupe="${name}",outcome="${outcome}"}`);
      const processed = (name: string, { events, unique }: Input) =>
        eventually(async () => {
          const forwarded = await counter(name, "forwarded");
          return forwarded >= unique.count && forwarded + (await counter(name, "duplicate")) >= events;
        }, `the stage ${name} to process every event`);

      await processed("warm", warmUp);
      const usage = await meter(context, { dedupe }, input.events, () =>
        open().then(() => processed("clicks", input)),
      );
      await checkOutput(context, "sketchd", stage("clicks").output, input);
      return usage;
    } finally {
      await open();
    }
  });
}

function runStreams(context: Context, input: Input, warmUp: Input): Promise<Usage> {
  const topics = { topic: input, warmUps: [warmUp, warmUp] };
  return withWarmProgram(context, javaProgram("Dedupe", STREAMS_JVM), topics, async (jvm) => {
    const usage = await meter(context, { JVM: jvm }, input.events, () => jvm.ask("run"));
    await checkOutput(context, "Kafka Streams", `${jvm.id}-unique`, input);
    return usage;
  });
}

export async function dedupe(context: Context): Promise<Result> {
  const input = await produceWithCopies(context, Math.round(EVENTS * context.scale));
  const warmUp = await produceWithCopies(context, WARM_UP_EVENTS);
  const runs = await interleave(context.rounds, {
    sketchd: async () => logged("sketchd", await runSketchd(context, input, warmUp)),
    "Kafka Streams": async () => logged("Kafka Streams", await runStreams(context, input, warmUp)),
  });
  await deleteTopics(context, input.name);

  const [sketchd, figure] = Object.values(runs).map(eventsPerCpuSecond);
  const peer = { name: "Kafka Streams", figure };
  return {
    rows: [{ measure: "Dedupe", unit: "events a CPU second", sketchd, peer, target: { atLeast: 1 } }],
    tables: [
      {
        caption: `Dedupe: ${input.events.toLocaleString("en")} events, uncompressed, of which one in ${COPY_STEP} is a copy.`,
        head: ["Contender", ...USAGE_HEAD],
        rows: Object.entries(runs).map(([name, each]) => [name, ...usageCells(each)]),
      },
    ],
    bars: [
      { title: "Dedupe, events a CPU second (more is better)", figures: { sketchd, [peer.name]: figure } },
    ],
  };
}
