import { hostname } from "node:os";
import { aborted, type Task, together } from "@sketchd/async";
import { Catalog, type Logger, type Owners, type Shards, SketchdError } from "@sketchd/core";
import { Dedupe, DedupeMetrics } from "@sketchd/dedupe";
import { Merger, mergerRoutes } from "@sketchd/merger";
import { runReplicator } from "@sketchd/replicator";
import { closeServer, type Config, createServer, isLoopback, listen, Tokens } from "@sketchd/runtime";
import { runWorker } from "@sketchd/worker";
import { Registry } from "prom-client";
import { VERSION } from "../version.ts";
import { type Backend, openBackend } from "./backend.ts";
import { DEFAULT_DATA_DIR, type ServerFlags } from "./flags.ts";
import { letYoungGenerationGrow, limitHeapGrowth } from "./heap.ts";
import type { Lifetime } from "./lifetime.ts";

export type Role = "worker" | "merger" | "query" | "replicator" | "dedupe";

export interface Process {
  readonly roles: readonly Role[];
  readonly config: Config;
  readonly flags: ServerFlags;
  readonly log: Logger;
  /** Runs beside the roles, once the server listens. */
  readonly alongside?: (url: string, signal: AbortSignal) => Promise<void>;
}

/** Wires the roles to their ports, and runs them until the process is to stop or one fails. */
export async function runRoles(
  { roles, config, flags, log, alongside }: Process,
  lifetime: Lifetime,
): Promise<void> {
  const { signal } = lifetime;
  const { layout, sources, auth, tls } = config;
  if (!auth && !isLoopback(flags.host)) {
    const reason = "anyone who reached it could read and write; give the configuration an auth section";
    throw new SketchdError("bad_config", `--host ${flags.host} is refused: ${reason}`);
  }
  const security = { tokens: auth && new Tokens(auth), tls };
  const backend = await openBackend(config, flags.dataDir ?? DEFAULT_DATA_DIR, log, lifetime);
  const { deltas, destination, topics, owners, peers } = backend;
  const catalog = new Catalog(backend.catalog, deltas);
  const sketches = await catalog.declare(config, signal);

  const registry = new Registry();
  const merger = roles.includes("merger")
    ? new Merger({
        layout,
        sketches,
        topics,
        deltas,
        destination,
        catalog,
        registry,
        log,
        openTable: await backend.tables(),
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
    const ports = {
      source,
      deltas,
      destination,
      catalog,
      deadLetters: await backend.deadLetters(definition),
    };
    workers.push((stop) => runWorker({ layout, definition, sketches: own, ...ports, registry, log }, stop));
  }
  const server = createServer(security, log, registry, async () => {
    if (dedupes.some(({ isRestoring }) => isRestoring)) return false;
    return !merger || (await isReady(merger, owners, layout.shards));
  });
  // Standalone, a limit saves next to no memory.
  if (merger && owners) limitHeapGrowth("merger");
  else if (dedupes.length > 0) limitHeapGrowth("dedupe");
  else if (workers.length > 0) limitHeapGrowth("worker");
  // Avro and Protobuf make objects for every event.
  if (sources.some(({ format }) => format.registry ?? format.proto)) letYoungGenerationGrow(true);
  if (merger && owners) await server.register(mergerRoutes, { shards: merger });
  const query = roles.includes("query") && {
    layout,
    sources,
    sketches,
    shards: owners ? await connectShards(owners, merger, config, lifetime) : merger!,
    catalog,
    topics,
    owners,
    replicators: new Map(Array.from(peers, ([name, peer]) => [name, peer.replicators])),
    dedupes: backend.dedupeGroups,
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
  log.info({ url, redisPort: redis?.port, version: VERSION }, "listening");

  const tasks: Task[] = [(stop) => catalog.follow(stop), (stop) => backend.watchTopics(stop), ...workers];
  if (merger) tasks.push((stop) => merger.run(backend.ownership(flags.advertise ?? reachableAs(url)), stop));
  for (const [name, peer] of roles.includes("replicator") ? peers : []) {
    tasks.push((stop) =>
      runReplicator({ name, peer, layout, sketches, deltas, destination, registry, log }, stop),
    );
  }
  for (const dedupe of dedupes) tasks.push((stop) => dedupe.run(stop));

  // The roles outlive the servers, so that requests under way still get their answers.
  const closed = new AbortController();
  await together(signal, [
    () => together(closed.signal, tasks),
    async (stop) => {
      await aborted(stop);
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
      await catalog.claimDedupeState(definition.name, ports.stateId, signal);
      return new Dedupe({ ...shared, definition, ports });
    }),
  );
}

/** On demand, since its libraries would take a tenth of another role's memory. */
function loadQuery(): Promise<typeof import("@sketchd/query")> {
  return import("@sketchd/query");
}

async function connectShards(
  owners: Owners,
  local: Merger | undefined,
  { auth, tls }: Config,
  lifetime: Lifetime,
): Promise<Shards> {
  const { remoteShards } = await loadQuery();
  const shards = remoteShards(owners, { token: auth?.clusterToken, ca: tls?.ca, local });
  lifetime.defer(() => shards.close());
  return shards;
}

/** An address that stands for all of this machine's means nothing to another. */
function reachableAs(url: string): string {
  return url.replace(/\/\/(0\.0\.0\.0|\[::\]):/, `//${hostname()}:`);
}

/** A merger with no shards is ready only if it is a spare. */
async function isReady(merger: Merger, owners: Owners | undefined, shards: number): Promise<boolean> {
  if (merger.state !== "idle") return merger.state === "serving";
  return (await owners?.locate())?.size === shards;
}
