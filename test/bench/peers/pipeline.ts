// From a topic to answers: sketchd beside Kafka Streams, kafkajs with Redis, and fetching alone.
import { interleave } from "../measure.ts";
import { runFloor, runRedis, runStreams } from "./contenders.ts";
import { eventsPerCpuSecond, logged, medianOf, USAGE_HEAD, usageCells } from "./meter.ts";
import type { Context, Result } from "./section.ts";
import { runSketchd } from "./sketchd.ts";
import { type Codec, CODECS, mainTopics, warmUpTopics } from "./topics.ts";

const [STREAMS, REDIS, FLOOR] = ["Kafka Streams", "kafkajs + Redis", "fetching alone"];
const CONTENDERS = { sketchd: runSketchd, [STREAMS]: runStreams, [REDIS]: runRedis, [FLOOR]: runFloor };

const peakMb = (runs) => medianOf(runs, ({ mb }) => mb);

async function compareOn(context: Context, codec: Codec) {
  const label = codec === "none" ? "uncompressed" : codec;
  const [backlog, warmUp] = [(await mainTopics(context))[codec], (await warmUpTopics(context))[codec]];
  const contenders = Object.entries(CONTENDERS).map(([name, run]) => [
    name,
    async () => logged(`${name}, ${label}`, await run(context, backlog, warmUp)),
  ]);
  const runs = await interleave<string, any>(context.rounds, Object.fromEntries(contenders));

  const against = (name: string, figure) => ({
    sketchd: figure(runs.sketchd),
    peer: { name, figure: figure(runs[name]) },
  });
  const barsOf = (figure) =>
    Object.fromEntries(["sketchd", STREAMS, REDIS].map((name) => [name, figure(runs[name])]));
  const speed = { measure: `Pipeline, ${label}`, unit: "events a CPU second" };
  const parts = runs.sketchd.map(({ processes, query }) => ({ ...processes, "query, not counted": query }));
  return {
    rows: [
      { ...speed, ...against(STREAMS, eventsPerCpuSecond), target: { atLeast: 3 } },
      { ...speed, ...against(REDIS, eventsPerCpuSecond), target: { atLeast: 5 } },
      { measure: `Peak memory, ${label}`, unit: "MB", ...against(STREAMS, peakMb), target: { atMost: 0.7 } },
    ],
    table: {
      caption: `Pipeline: ${backlog.events.toLocaleString("en")} events, ${label}.`,
      head: ["Contender", ...USAGE_HEAD],
      rows: Object.entries(runs).flatMap(([name, each]) => [
        [name, ...usageCells(each)],
        ...processRows(name === "sketchd" ? parts : each.map(({ processes }) => processes)),
      ]),
    },
    bars: [
      { title: `Events a CPU second, ${label} (more is better)`, figures: barsOf(eventsPerCpuSecond) },
      { title: `Peak MB, ${label} (less is better)`, figures: barsOf(peakMb) },
    ],
  };
}

function processRows(runs: Record<string, { ns: number; mb: number }>[]) {
  const names = Object.keys(runs[0]);
  if (names.length === 1) return [];
  return names.map((name) => {
    const costs = runs.map((run) => run[name]);
    return [`· ${name}`, medianOf(costs, ({ ns }) => ns), "", "", peakMb(costs), ""];
  });
}

export async function pipeline(context: Context): Promise<Result> {
  const parts = [];
  for (const codec of CODECS) parts.push(await compareOn(context, codec));
  return {
    rows: parts.flatMap(({ rows }) => rows),
    tables: parts.map(({ table }) => table),
    bars: parts.flatMap(({ bars }) => bars),
  };
}
