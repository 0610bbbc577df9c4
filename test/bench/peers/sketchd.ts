// sketchd as a contender: workers, mergers and a query process, with default settings.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { decodeDelta, hasCells, positionAt } from "@sketchd/core";
import { Cluster } from "../../../packages/kafka/src/client/cluster.ts";
import { GROUPS } from "../../../packages/kafka/src/group/names.ts";
import { KafkaLog } from "../../../packages/kafka/src/log.ts";
import { topicNames } from "../../../packages/kafka/src/topics.ts";
import { apiAt, type Sketchd, startSketchd, tempDir, uniqueName, until } from "../../support/index.ts";
import { CONFIG, HOUR_MS } from "../workload.ts";
import { holdGroup } from "./gate.ts";
import { type Cost, meter, sum, type Usage } from "./meter.ts";
import type { Context } from "./section.ts";
import { type Backlog, deleteTopics, pageIn, PARTITIONS, type Topic, withAdmin } from "./topics.ts";
import type { Answers } from "./truth.ts";

const TIMEOUT_MS = 600_000;
const POLL_MS = 100;
/** The most position reports that can follow the cells: one for each source and partition. */
const REPORTS_MAX = 2 * PARTITIONS;

/** Polls slowly, since answering costs CPU time. */
export function eventually(condition: () => Promise<boolean>, what: string): Promise<boolean> {
  return until(async () => (await condition()) || setTimeout(POLL_MS, false), what, TIMEOUT_MS);
}

/** Runs `body` with a prefix of its own, and removes the processes that it starts, with all their data. */
export async function withProcesses<Value>(
  context: Context,
  body: (
    prefix: string,
    start: (role: string, settings: object, program?: string[]) => Promise<Sketchd>,
  ) => Promise<Value>,
): Promise<Value> {
  const kafka = { brokers: context.brokers, prefix: uniqueName("sketchd") };
  const started: { dataDir: string; process: Promise<Sketchd> }[] = [];
  try {
    return await body(kafka.prefix, (role, settings, program) => {
      const dataDir = tempDir();
      const process = startSketchd(role, { config: { ...settings, kafka }, dataDir, program, ready: false });
      started.push({ dataDir, process });
      return process;
    });
  } finally {
    await Promise.allSettled(started.map(async ({ process }) => (await process).kill()));
    for (const { dataDir } of started) rmSync(dataDir, { recursive: true });
    await deleteTopics(context, kafka.prefix);
  }
}

/** One source's settings but for its topic, and its sketches. */
export interface Job {
  readonly source: object;
  readonly sketches: Readonly<Record<string, object>>;
  /** The sketch and the query string of the count that ends a run. */
  readonly firstCount: readonly [string, string];
}

const PAGE_VIEWS: Job = {
  source: CONFIG.sources.clicks,
  sketches: CONFIG.sketches,
  firstCount: ["visitors", "where.page=/p/1"],
};

export interface Installation {
  readonly job: Job;
  readonly prefix: string;
  readonly workers: Sketchd[];
  readonly mergers: Sketchd[];
  readonly query: Sketchd;
  /** Lets the workers start reading the topic. */
  open(): Promise<void>;
}

/** Starts `size` workers and as many mergers, and warms them up on `warmUp`, a second source with the same sketches. */
export function withWarmSketchd<Value>(
  context: Context,
  { topic, warmUp, size = 1, job = PAGE_VIEWS }: { topic: string; warmUp: Topic; size?: number; job?: Job },
  body: (installation: Installation) => Promise<Value>,
): Promise<Value> {
  const sketches = {};
  for (const [name, sketch] of Object.entries(job.sketches)) {
    sketches[name] = { ...sketch, source: "clicks" };
    sketches[`warm-${name}`] = {
      ...sketch,
      source: "warm",
      ...("capacity" in sketch && { capacity: warmUp.events }),
    };
  }
  const sources = { clicks: { ...job.source, topic }, warm: { ...job.source, topic: warmUp.name } };
  const settings = { sources, sketches };
  const warmNames = Object.keys(job.sketches).map((name) => `warm-${name}`);
  return withProcesses(context, async (prefix, start) => {
    const several = (role: string) => Promise.all(Array.from({ length: size }, () => start(role, settings)));
    const [open, query, mergers] = await Promise.all([
      holdGroup(context, GROUPS.workers(prefix, "clicks")),
      start("query", settings),
      several("merger"),
    ]);
    try {
      const workers = await several("worker");
      await checkpointed(context, { prefix, query, mergers }, warmNames, warmUp.events);
      return await body({ job, prefix, workers, mergers, query, open });
    } finally {
      await open();
    }
  });
}

/** A shard checkpoints when a sketch first catches up, so this needs no special setting. */
async function checkpointed(
  { brokers }: Context,
  { prefix, query, mergers }: Pick<Installation, "prefix" | "query" | "mergers">,
  names: string[],
  events: number,
): Promise<void> {
  const cluster = new Cluster(brokers, console);
  const deltas = new KafkaLog(cluster, topicNames(prefix).deltas);
  /** Workers report their positions after their last cells, and a report alone causes no checkpoint. */
  async function isSaved({ shard, offset, checkpointOffset, error }): Promise<boolean> {
    if (error || offset - checkpointOffset > REPORTS_MAX) return false;
    if (offset === checkpointOffset) return true;
    for await (const { records, next } of deltas.read(positionAt(shard, checkpointOffset), cluster.closed)) {
      if (records.some(({ value }) => decodeDelta(value, "a delta").sketches.some(hasCells))) return false;
      if (next.offset >= offset) return true;
    }
  }
  async function isDone(): Promise<boolean> {
    const { sketches, shards } = await apiAt(query.url).status();
    const hasAll = ({ asOf, added, filtered }) => asOf && added + filtered === events;
    if (!names.every((name) => hasAll(sketches[name]))) return false;
    for (const shard of shards) if (!(await isSaved(shard))) return false;
    return new Set(shards.map(({ owner }) => owner)).size === mergers.length;
  }
  await eventually(isDone, `a checkpoint of all of ${names.join(" and ")}`).finally(() => cluster.close());
}

export function answersOf({ url }: Sketchd): Answers {
  const api = apiAt(url);
  return {
    count: async (page, hourMs) =>
      (await api.count("visitors", `where.page=${page}&from=${hourMs}&to=${hourMs + HOUR_MS}`)).count,
    present: async (ids) => (await api.contains("seen", ids)).present.filter(Boolean).length,
  };
}

export interface SketchdUsage extends Usage {
  /** The query process is not in the sums: it does no work per event, and only answers the benchmark's polls. */
  readonly query: Cost;
}

/** Measures from the first event until all are in a checkpoint and a count is answered. */
export async function measureDrain(
  context: Context,
  { job, prefix, workers, mergers, query, open }: Installation,
  { name, events }: Topic,
): Promise<SketchdUsage> {
  const api = apiAt(query.url);
  const named = (role: string, all: Sketchd[]) =>
    all.map((each, at) => [all.length > 1 ? `${role} ${at + 1}` : role, each]);
  const processes = Object.fromEntries([...named("worker", workers), ...named("merger", mergers)]);

  await pageIn(context, name);
  let usage: Usage;
  let seconds: number;
  const beside = await withAdmin(context, (admin) => {
    const group = { groupId: GROUPS.workers(prefix, "clicks"), topics: [name] };
    const committed = async () =>
      sum((await admin.fetchOffsets(group))[0].partitions.map(({ offset }) => +offset));
    const isReading = ({ logs }: Sketchd) => logs.some((line) => line.topic === name && line.offsets);
    return meter(context, { query }, events, async () => {
      usage = await meter(context, processes, events, async () => {
        await open();
        await until(() => workers.some(isReading), "a worker to read the topic");
        const startedAt = performance.now();
        await eventually(async () => (await committed()) === events, "the workers' last commit");
        await checkpointed(context, { prefix, query, mergers }, Object.keys(job.sketches), events);
        assert((await api.count(...job.firstCount)).count > 0);
        seconds = (performance.now() - startedAt) / 1000;
      });
    });
  });

  return { ...usage, seconds, query: beside.processes.query };
}

/** Measures a backlog of page views, and checks the answers. */
export async function drain(
  context: Context,
  installation: Installation,
  backlog: Backlog,
): Promise<SketchdUsage> {
  const usage = await measureDrain(context, installation, backlog);
  await backlog.truth.check("sketchd", answersOf(installation.query));
  return usage;
}

export function runSketchd(context: Context, backlog: Backlog, warmUp: Topic): Promise<SketchdUsage> {
  return withWarmSketchd(context, { topic: backlog.name, warmUp }, (each) => drain(context, each, backlog));
}
