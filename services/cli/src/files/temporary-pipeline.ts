import { rmSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { memory, unlessAborted } from "@sketchd/async";
import { Catalog, type Layout, type Logger, type Shards, type Sketch } from "@sketchd/core";
import { type Config, createLogger } from "@sketchd/runtime";
import { Registry } from "prom-client";
import { GARBAGE_SHARE } from "../server/budget.ts";
import { limitHeapGrowth } from "../server/heap.ts";
import { withLifetime } from "../server/lifetime.ts";
import { withLocalMerger } from "../server/local-merger.ts";
import { openStandalone } from "../server/standalone-backend.ts";
import { relayLog } from "./relay-log.ts";

const SIGINT_EXIT_CODE = 130;

export interface Pipeline {
  readonly layout: Layout;
  readonly sketches: readonly Sketch[];
  readonly shards: Shards;
  readonly registry: Registry;
  readonly log: Logger;
}

/** Runs `work` on a standalone merger whose temporary data directory is deleted afterwards, even on Ctrl-C. */
export async function withTemporaryPipeline<Result>(
  config: Config,
  work: (pipeline: Pipeline, signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const [{ layout }, log] = [config, createLogger("scan", "error")];
  limitHeapGrowth(memory.limitBytes * GARBAGE_SHARE);
  let outcome: { result: Result } | undefined;
  await withLifetime(log, async (lifetime) => {
    const dataDir = await mkdtemp(join(tmpdir(), "sketchd-scan-"));
    // The process exits at once if its output is closed, as by `head`.
    process.once("exit", () => rmSync(dataDir, { recursive: true, force: true }));
    lifetime.defer(() => rm(dataDir, { recursive: true }));
    const backend = { ...(await openStandalone(config, dataDir, log, lifetime)), deltas: relayLog() };
    const registry = new Registry();
    const catalog = new Catalog(backend.catalog, backend.deltas);
    const sketches = await catalog.declare(config, lifetime.signal);
    const options = { layout, sketches, catalog, registry, log };
    await withLocalMerger(backend, options, lifetime.signal, async (shards, stop) => {
      const working = work({ layout, sketches, shards, registry, log }, stop).then((result) => ({ result }));
      outcome = await unlessAborted(working, stop);
    });
  });
  return outcome ? outcome.result : process.exit(SIGINT_EXIT_CODE);
}
