import { setTimeout } from "node:timers/promises";
import { Damage } from "../damage.ts";
import { fileName } from "./encoding.ts";
import { type TableFile, TableVerifier } from "./table-file.ts";

const SCRUB_BYTES_PER_MS = (4 * 1024 * 1024) / 1000;
const BETWEEN_PASSES_MS = 1000;

interface OpenLevel {
  readonly location: string;
  getProperty(name: string): string;
}

/**
 * Verifies an open database's table files over and over, at a bounded rate. Row checksums can't reveal a row that is no
 * longer found, and a compaction would give a damaged block a new checksum. Returns undefined when `signal` aborts.
 */
export async function scrub(level: OpenLevel, signal: AbortSignal): Promise<Damage | undefined> {
  // Unlike the shared `sleep`, this timer doesn't keep the process alive for as long as a database is open.
  const pause = (ms: number): Promise<void> => setTimeout(ms, undefined, { signal, ref: false });
  const verifier = new TableVerifier(level.location);
  try {
    for (;;) {
      await pause(BETWEEN_PASSES_MS);
      const damage = await findDamagedTable(level, verifier, pause);
      if (damage) return damage;
    }
  } catch (error) {
    if (signal.aborted) return undefined;
    throw error;
  }
}

/** Makes one pass over the table files. Without `pause`, it runs at full speed. */
export async function findDamagedTable(
  level: OpenLevel,
  verifier = new TableVerifier(level.location),
  pause?: (ms: number) => Promise<void>,
): Promise<Damage | undefined> {
  for (const table of liveTables(level)) {
    const error = await verifier.verify(table).catch((cause: unknown) => cause);
    // Another error, such as a lack of file descriptors, says nothing about the table. The next pass tries again.
    if (error instanceof Damage) {
      const wasCompacted = error.isMissing && !liveTables(level).some(({ name }) => name === table.name);
      if (!wasCompacted) return error;
    }
    await pause?.(table.size / SCRUB_BYTES_PER_MS);
  }
  return undefined;
}

/** The property has a line for each table, which starts " number:size[". */
function liveTables(level: OpenLevel): TableFile[] {
  const lines = level.getProperty("leveldb.sstables").matchAll(/^ (\d+):(\d+)\[/gm);
  return Array.from(lines, ([, id, size]) => ({ name: fileName(Number(id), "ldb"), size: Number(size) }));
}
