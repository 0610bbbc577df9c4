import { readdirSync, readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";

/** The positions, within a record batch, of its length field and of the bytes that the length counts. */
const LENGTH_AT = 8;
const BODY_AT = 12;

/**
 * Truncates a partition on the disk of a killed broker, as a power cut does to unflushed data. Removes the batches that
 * begin at `offset` or later, which must be in the last segment. Returns the first removed offset, if any.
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
