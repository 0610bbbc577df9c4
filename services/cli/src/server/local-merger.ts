import { together } from "@sketchd/async";
import { Merger, type MergerOptions } from "@sketchd/merger";
import type { Backend } from "./backend.ts";

/** Runs a standalone merger, with no HTTP server, until `work` ends. If the merger fails, `work`'s signal aborts. */
export async function withLocalMerger(
  backend: Backend,
  options: Pick<MergerOptions, "layout" | "sketches" | "catalog" | "registry" | "log">,
  signal: AbortSignal,
  work: (merger: Merger, signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const { deltas, destination, topics, dataDir } = backend;
  const openTable = await backend.tables();
  const merger = new Merger({ ...options, deltas, destination, topics, dataDir, openTable });
  const done = new AbortController();
  await together(signal, [
    () => merger.run(backend.ownership(""), done.signal),
    (stop) => work(merger, stop).finally(() => done.abort()),
  ]);
}
