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
 * Verifies an open database's tables over and over, at a bounded rate. A row's checksum can't tell of a row that is
 * no longer found, and a compaction would give a damaged block a new checksum. Unset when `signal` aborts.
 */
export async function scrub(level: OpenLevel, signal: AbortSignal): Promise<Damage | undefined> {
  const rest = (ms: number): Promise<void> => setTimeout(ms, undefined, { signal, ref: false });
  const verifier = new TableVerifier(level.location);
  try {
    for (;;) {
      await rest(BETWEEN_PASSES_MS);
      for (const table of liveTables(level)) {
        const damage = await damageOf(level, verifier, table);
        if (damage) return damage;
        await rest(table.size / SCRUB_BYTES_PER_MS);
      }
    }
  } catch (error) {
    if (signal.aborted) return undefined;
    throw error;
  }
}

/** One pass, at full speed. */
export async function findDamagedTable(level: OpenLevel): Promise<Damage | undefined> {
  const verifier = new TableVerifier(level.location);
  for (const table of liveTables(level)) {
    const damage = await damageOf(level, verifier, table);
    if (damage) return damage;
  }
  return undefined;
}

async function damageOf(
  level: OpenLevel,
  verifier: TableVerifier,
  table: TableFile,
): Promise<Damage | undefined> {
  try {
    await verifier.verify(table);
    return undefined;
  } catch (error) {
    // Another error, such as a lack of file descriptors, says nothing of the table. The next pass tries again.
    if (!(error instanceof Damage)) return undefined;
    const wasCompacted = error.isMissing && !liveTables(level).some(({ name }) => name === table.name);
    return wasCompacted ? undefined : error;
  }
}

/** The property has a line for each table, which starts " number:size[". */
function liveTables(level: OpenLevel): TableFile[] {
  return Array.from(
    level.getProperty("leveldb.sstables").matchAll(/^ (\d+):(\d+)\[/gm),
    ([, number, size]) => ({
      name: fileName(Number(number), "ldb"),
      size: Number(size),
    }),
  );
}
