import { encodeGroup, type GroupValues, hashGroup, type Sketch, SketchdError } from "@sketchd/core";
import { type Hashes, hashKeys, idsOf } from "@sketchd/sketch";

type Key = string | readonly string[];

const ID = /^(0|[1-9]\d{0,19})$/;
const ID_MAX = 2n ** 64n - 1n;
const QUOTED_CHARS_MAX = 40;

/** Returns the hashes that folding gives these keys in this group. An array holds a composite key's parts. */
export function lookupHashes(sketch: Sketch, group: GroupValues, keys: readonly Key[]): Hashes {
  const parts = sketch.key.length;
  // A key of another shape can't have been added, and answering "absent" would hide the mistake.
  if (keys.some((key) => (typeof key === "string" ? 1 : key.length) !== parts)) {
    const names = sketch.key.map(({ name }) => name).join(", ");
    const shape = parts === 1 ? "a single value" : `an array of ${parts} values (${names})`;
    throw new SketchdError("bad_request", `a key of sketch "${sketch.name}" is ${shape}`);
  }
  // Avoid `flat` where possible: it takes longer than the hashing.
  const texts = keys.every((key) => typeof key === "string") ? keys : keys.flat();
  if (sketch.type.keys === "ids") return idsOf(texts.map((key) => idOf(sketch, key)));
  const partHashes = hashKeys(texts);
  const hashes = parts === 1 ? partHashes : hashComposites(partHashes, parts);
  if (sketch.type.storage.shardBy === "group") return hashes;
  const salt = hashGroup(sketch, encodeGroup(group));
  for (let i = 0; i < hashes.length; i++) hashes[i]! ^= salt[i & 1]!;
  return hashes;
}

/** Parses an id by the same rules as assembly/ids.ts. */
function idOf({ name }: Sketch, key: string): bigint {
  if (ID.test(key) && BigInt(key) <= ID_MAX) return BigInt(key);
  const quoted = JSON.stringify(key.length > QUOTED_CHARS_MAX ? `${key.slice(0, QUOTED_CHARS_MAX)}…` : key);
  const shape = `a whole number from 0 to ${ID_MAX} with no leading zero`;
  throw new SketchdError("bad_request", `a key of sketch "${name}" is ${shape}, and ${quoted} is not`);
}

/** Hashes each composite key's part hashes together, as assembly/hashes.ts does. */
function hashComposites({ buffer, byteOffset, length }: Hashes, parts: number): Hashes {
  const keyBytes = parts * 8;
  const keyAt = (_: unknown, i: number): Uint8Array =>
    new Uint8Array(buffer, byteOffset + i * keyBytes, keyBytes);
  return hashKeys(Array.from({ length: length / 2 / parts }, keyAt));
}
