import { hostname } from "node:os";
import { aborted, memory, type Task, together } from "@sketchd/async";
import {
  Catalog,
  type Logger,
  type MergerGroup,
  type Owners,
  type Shards,
  SketchdError,
  Stalls,
} from "@sketchd/core";
import { Dedupe, DedupeMetrics } from "@sketchd/dedupe";
import { deltasOfChangelog as deltasOf, Merger, mergerRoutes } from "@sketchd/merger";
import { runReplicator } from "@sketchd/replicator";
import {
  closeServer,
  type Config,
  createServer,
  isLoopback,
  listen,
  type Security,
  watchSecrets,
} from "@sketchd/runtime";
import { runWorker } from "@sketchd/worker";
import { Registry } from "prom-client";
import { backupOfRunning } from "../backup/running.ts";
import { VERSION } from "../version.ts";
import { type Backend, openBackend } from "./backend.ts";
import { GARBAGE_SHARE, planMemory } from "./budget.ts";
import { DEFAULT_DATA_DIR, type ServerFlags } from "./flags.ts";
import { afterEachCollection, limitHeapGrowth } from "./heap.ts";
import type { Lifetime } from "./lifetime.ts";

export type Role = "worker" | "merger" | "query" | "replicator" | "dedupe";

interface ProcessOptions {
  readonly roles: readonly Role[];
  readonly config: Config;
  readonly flags: ServerFlags;
  readonly log: Logger;
  /** An extra task that starts once the server is listening. */
  readonly alongside?: (url: string, signal: AbortSignal) => Promise<void>;
}

/** Wires the roles to their ports, and runs them until the process shuts down or one of them fails. */
export async function runRoles(
  { roles, config, flags, log: processLog, alongside }: ProcessOptions,
  lifetime: Lifetime,
): Promise<void> {
  const { signal } = lifetime;
  const log = new Stalls(processLog);
  const { sources, auth } = config;
  if (!auth && !isLoopback(flags.host)) {
    const reason = "anyone who reached it could read and write; give the configuration an auth section";
    throw new SketchdError("bad_config", `--host ${flags.host} is refused: ${reason}`);
  }
  memory.configure(planMemory(roles, !config.kafka, flags.memory));
  // The watch outlasts `signal`, since a process that is stopping still answers for a while.
  const exited = new AbortController();
  lifetime.defer(() => Promise.resolve(exited.abort()));
  const security = watchSecrets(config, roles, log, exited.signal);
  const backend = await openBackend(config, flags.dataDir ?? DEFAULT_DATA_DIR, log, lifetime);
  const { layout, deltas, destination, topics, owners, peers } = backend;
  const catalog = new Catalog(backend.catalog, deltas);
  if (backend.hasCheckpoints) await catalog.detectLoss(backend.hasCheckpoints);
  const sketches = await catalog.declare({ ...config, layout }, signal);

  const registry = new Registry();
  const shared = { layout, deltas, destination, catalog, registry, log };
  const merger = roles.includes("merger")
    ? new Merger({
        ...shared,
        sketches,
        topics,
        dataDir: backend.dataDir,
        openTable: await backend.tables(),
        standbys: await backend.standbys?.(),
      })
    : undefined;
  const dedupes = roles.includes("dedupe")
    ? await openDedupes(config, backend, catalog, { registry, log, signal })
    : [];
  const workers: Task[] = [];
  for (const definition of roles.includes("worker") ? sources : []) {
    const source = topics.get(definition.name);
    if (!source) continue;
    const own = sketches.filter((sketch) => sketch.source === definition);
    const deadLetters = await backend.deadLetters(definition);
    workers.push((stop) => runWorker({ ...shared, definition, sketches: own, source, deadLetters }, stop));
  }
  const advertised = (): string => flags.advertise ?? reachableAs(url);
  let group: MergerGroup | undefined = undefined;
  let wasReady = false;
  const server = createServer(security, log, registry, async () => {
    if (signal.aborted || dedupes.some(({ isRestoring }) => isRestoring)) return false;
    // A rebalance gives work to many mergers at once, and must not take them all away from the clients.
    if (!merger || (wasReady && roles.includes("query"))) return true;
    const isNowReady =
      group?.isSettled() === true && (await isReady(merger, owners, layout.shards, advertised()));
    wasReady ||= isNowReady;
    return isNowReady;
  });
  limitHeapGrowth(memory.limitBytes * GARBAGE_SHARE);
  if (merger) afterEachCollection(() => memory.noteResident(process.memoryUsage.rss()));
  if (merger && owners) await server.register(mergerRoutes, { shards: merger, log });
  const shards =
    roles.includes("query") && (owners ? await connectShards(owners, merger, security, lifetime) : merger!);
  const query = shards && {
    layout,
    sources,
    sketches,
    outputs: config.outputs,
    outputTopics: await backend.outputs(),
    shards,
    backup: (stop: AbortSignal) => backupOfRunning({ layout, shards, backend }, stop),
    catalog,
    topics,
    owners,
    replicators: new Map(Array.from(peers, ([name, peer]) => [name, peer.replicators])),
    dedupes: backend.dedupeGroups,
    stalls: backend.stalls,
    version: VERSION,
    registry,
    log,
  };
  if (query) await server.register((await loadQuery()).queryRoutes, query);
  const url = await listen(server, flags.host, flags.port);
  const redis =
    query && flags.redisPort !== undefined
      ? await (await loadQuery()).listenRedis({ ...query, ...security }, flags.host, flags.redisPort)
      : undefined;
  log.info({ url, redisPort: redis?.port, memoryBytes: memory.limitBytes, version: VERSION }, "listening");

  const tasks: Task[] = [(stop) => catalog.follow(stop), (stop) => backend.watchTopics(stop), ...workers];
  group = merger && backend.ownership(advertised());
  if (merger && group) tasks.push((stop) => merger.run(group, stop));
  for (const [name, peer] of roles.includes("replicator") ? peers : []) {
    tasks.push((stop) => runReplicator({ ...shared, name, peer, sketches, topics, deltasOf }, stop));
  }
  if (query && query.outputTopics.size > 0)
    tasks.push(async (stop) => (await loadQuery()).runOutputs({ ...query, deltas, destination }, stop));
  for (const dedupe of dedupes) tasks.push((stop) => dedupe.run(stop));

  // The roles stop after the servers have closed, so that requests in flight still get their answers.
  const closed = new AbortController();
  await together(signal, [
    () => together(closed.signal, tasks),
    async (stop) => {
      await aborted(stop);
      // A process that has failed can't be trusted to serve through a hand-over.
      if (signal.aborted && !lifetime.hasFailed()) await group?.handOver(() => lifetime.postponeDeadline());
      await Promise.all([closeServer(server), redis?.close()]).finally(() => closed.abort());
    },
    async (stop) => alongside?.(url, stop),
  ]);
}

function openDedupes(
  { dedupes, layout }: Config,
  backend: Backend,
  catalog: Catalog,
  { registry, log, signal }: { registry: Registry; log: Logger; signal: AbortSignal },
): Promise<Dedupe[]> {
  const shared = { shards: layout.shards, metrics: new DedupeMetrics(registry), log };
  return Promise.all(
    dedupes.map(async (definition) => {
      const ports = await backend.dedupe(definition);
      const restoredInputs = await catalog.claimDedupeState(definition.name, ports.stateId, signal);
      return new Dedupe({ ...shared, definition, ports, restoredInputs });
    }),
  );
}

/** Imports the query service on demand, since its libraries would add a tenth to another role's memory. */
function loadQuery(): Promise<typeof import("@sketchd/query")> {
  return import("@sketchd/query");
}

async function connectShards(
  owners: Owners,
  local: Merger | undefined,
  { tokens, tls }: Security,
  lifetime: Lifetime,
): Promise<Shards> {
  const { remoteShards } = await loadQuery();
  const shards = remoteShards(owners, { token: () => tokens?.clusterToken, ca: () => tls?.ca, local });
  lifetime.defer(() => shards.close());
  return shards;
}

/** Replaces a wildcard address, which no other machine can connect to, with the host name. */
function reachableAs(url: string): string {
  return url.replace(/\/\/(0\.0\.0\.0|\[::\]):/, `//${hostname()}:`);
}

/** A merger with no shards is ready only if it is a spare, which means that every shard has another owner. */
async function isReady(
  merger: Merger,
  owners: Owners | undefined,
  shards: number,
  ownUrl: string,
): Promise<boolean> {
  if (merger.state !== "idle") return merger.state === "serving";
  // The group may show an assignment before its member has taken it up.
  const urls = [...((await owners?.locate())?.values() ?? [])].flatMap(({ owner }) => owner ?? []);
  return urls.length === shards && !urls.includes(ownUrl);
}
