// `add` of `sketchd/sketch`, one key at a time.
import assert from "node:assert/strict";
import { randomFillSync, randomUUID } from "node:crypto";
import { RoaringBitmap32, roaringLibraryInitialize } from "roaring-wasm";
import type { Context, Row } from "../section.ts";
import { isClose } from "../truth.ts";
import { ITEMS, racesOf, timed } from "./timing.ts";

/** The library is loaded as users get it. Only a build makes this file, so the type checker must not look for it. */
const LIBRARY = new URL("../../../../packages/library/dist/sketch.js", import.meta.url).href;

export async function libraryRows({ scale, rounds }: Context): Promise<Row[]> {
  const [{ Bitmap, Bloom, Hll }] = await Promise.all([import(LIBRARY), roaringLibraryInitialize()]);
  const length = Math.round(ITEMS * scale);
  // A UUID comes as a rope of its parts, which its first reader would have to flatten.
  const uuids = Array.from({ length }, () => Buffer.from(randomUUID()).toString());
  const [small, large] = [Uint32Array, BigUint64Array].map((Ids) => [...randomFillSync(new Ids(length))]);

  /** The time includes one read, which makes the sketch finish what it has put off. */
  const adding = (keys: unknown[], create, read, isRight = (count) => count === new Set(keys).size) =>
    timed(
      () => {
        const sketch = create();
        for (const key of keys) sketch.add(key);
        return read(sketch);
      },
      (answer) => assert(isRight(answer)),
    );
  const sizeOf = ({ size }) => size;
  const toSet = (keys: unknown[]) => adding(keys, () => new Set(), sizeOf);
  const toBitmap = (ids: unknown[]) =>
    adding(
      ids,
      () => new Bitmap(),
      (bitmap) => bitmap.count(),
    );
  const toHll = adding(
    uuids,
    () => new Hll(),
    (hll) => hll.estimate(),
    ({ count }) => isClose(count, length),
  );
  const toBloom = adding(
    uuids,
    () => new Bloom({ capacity: length, errorRate: 0.001 }),
    (bloom) => bloom.has(uuids[0]) && bloom,
    (bloom) => uuids.every((key) => bloom.has(key)),
  );
  const toRoaring = adding(small, () => new RoaringBitmap32(), sizeOf);

  const [race, of] = [racesOf(rounds), `of ${length.toLocaleString("en")}`];
  return [
    await race(`\`Hll.add\` ${of} UUIDs`, toHll, "a `Set`", toSet(uuids)),
    await race(`\`Bloom.add\` ${of} UUIDs`, toBloom, "a `Set`", toSet(uuids)),
    await race(`\`Bitmap.add\` ${of} random 32-bit ids`, toBitmap(small), "roaring-wasm", toRoaring),
    await race(`\`Bitmap.add\` ${of} random 64-bit ids`, toBitmap(large), "a `Set`", toSet(large)),
  ];
}
