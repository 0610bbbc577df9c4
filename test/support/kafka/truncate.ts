import { readdirSync, readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";

/** Where a record batch has its length, and where what that counts begins. */
const LENGTH_AT = 8;
const BODY_AT = 12;

/**
 * Cuts a partition back on the disk of a killed broker, as a power cut does to what was not yet flushed. The batches
 * that begin at `offset` or later go. They must be in the last segment. Returns the first offset that went, if any.
 */
export function truncatePartition(
  home: string,
  topic: string,
  partition: number,
  offset: number,
): number | undefined {
  const folder = join(home, `${topic}-${partition}`);
  const segments = readdirSync(folder).filter((name) => name.endsWith(".log"));
  const file = join(folder, segments.sort().at(-1)!);
  const bytes = readFileSync(file);
  for (let at = 0; at + BODY_AT <= bytes.length; at += BODY_AT + bytes.readInt32BE(at + LENGTH_AT)) {
    const baseOffset = Number(bytes.readBigInt64BE(at));
    if (baseOffset < offset) continue;
    truncateSync(file, at);
    return baseOffset;
  }
  return undefined;
}
