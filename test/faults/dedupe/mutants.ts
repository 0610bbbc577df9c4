import type { Patch } from "../bundle.ts";

/** This is not a mutant: the index only says which blocks to read, so the output must be the same if it often errs. */
export const ALWAYS_MAYBE: Patch = {
  file: "services/dedupe/src/ids/fingerprint-table.ts",
  find: "return (ids.hash(index, 1) | SIGN_BIT) & ~this.#valueMask;",
  replace: "return SIGN_BIT;",
};

export const NO_REBUILD: Patch = {
  file: "services/dedupe/src/forwarder/id-store.ts",
  find: "store.#index.add(store.#nextBlock++, ids, 0, ids.length, held);",
  replace: "store.#nextBlock++;",
};
