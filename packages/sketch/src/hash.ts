import { hashInto, hashTextsInto } from "./kernel.ts";

const TEXTS_PER_CALL = 128;
/** The kernel's memory never shrinks, so it is given longer texts one at a time. */
const SHORT_TEXT_MAX = 4096;

/** 64-bit hashes, each as its low half and then its high half. */
export type Hashes = Uint32Array;

/** A string stands for its UTF-8. */
export type Key = string | Uint8Array;

/** Reads hashes from little-endian bytes. It copies them, since the bytes need not be aligned. */
export function hashesFrom(bytes: Uint8Array): Hashes {
  return new Uint32Array(new Uint8Array(bytes).buffer);
}

/** Whether the key is hashed faster together with others. */
export function isShortText(key: Key): key is string {
  return typeof key === "string" && key.length <= SHORT_TEXT_MAX;
}

/** Hashes keys with MurmurHash64A and Redis's seed, the one hash function that all sketches use. */
export function hashKeys(keys: readonly Key[]): Hashes {
  const hashes = new Uint32Array(2 * keys.length);
  if (keys.length > 1 && keys.every(isShortText)) {
    for (let i = 0; i < keys.length; i += TEXTS_PER_CALL)
      hashTextsInto(hashes, 2 * i, keys.slice(i, i + TEXTS_PER_CALL));
  } else {
    for (let i = 0; i < keys.length; i++) hashInto(hashes, 2 * i, keys[i]!);
  }
  return hashes;
}
