import { sleep, together } from "@sketchd/async";
import { Catalog, type Logger, SketchdError } from "@sketchd/core";
import { Merger } from "@sketchd/merger";
import type { Config } from "@sketchd/runtime";
import { Registry } from "prom-client";
import { type Backend, openBackend } from "./backend.ts";
import type { Lifetime } from "./lifetime.ts";

const POLL_MS = 50;

interface Drop {
  readonly name: string;
  readonly config: Config;
  readonly dataDir: string;
  readonly confirmed: boolean;
  readonly log: Logger;
}

/** Records in the catalog that the sketch is gone. Mergers follow the catalog, and delete what it has dropped. */
export async function drop(
  { name, config, dataDir, confirmed, log }: Drop,
  lifetime: Lifetime,
): Promise<void> {
  const { signal } = lifetime;
  if (config.sketches.some((sketch) => sketch.name === name)) {
    throw new SketchdError(
      "bad_config",
      `sketch "${name}" is still configured; remove it from the file first`,
    );
  }
  if (!confirmed)
    throw new SketchdError("bad_request", `this deletes the data of "${name}" for good; add --yes to do so`);

  const backend = await openBackend(config, dataDir, log, lifetime);
  const catalog = new Catalog(backend.catalog, backend.deltas);
  const id = await catalog.drop(name, signal);
  if (!backend.owners) await deleteNow(id, { config, backend, catalog, log }, signal);
  console.log(
    `Dropped sketch "${name}".${backend.owners ? " The mergers delete its cells as they run." : ""}`,
  );
}

/** A standalone server can't be running, since this process holds its data directory. So this one merges for a moment. */
async function deleteNow(
  id: string,
  {
    config: { layout },
    backend,
    catalog,
    log,
  }: { config: Config; backend: Backend; catalog: Catalog; log: Logger },
  signal: AbortSignal,
): Promise<void> {
  const { deltas, destination, topics } = backend;
  const merger = new Merger({
    layout,
    sketches: [],
    topics,
    deltas,
    destination,
    catalog,
    log,
    registry: new Registry(),
    openTable: await backend.tables(),
  });
  const isGone = async (): Promise<boolean> =>
    merger.state === "serving" && !(await merger.status(0)).sketches.some((sketch) => sketch.id === id);
  const done = new AbortController();
  await together(signal, [
    () => merger.run(backend.ownership(""), done.signal),
    async (stop) => {
      try {
        while (!stop.aborted && !(await isGone())) await sleep(POLL_MS, stop);
      } finally {
        done.abort();
      }
    },
  ]);
}
