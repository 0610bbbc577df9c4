import type { Patch } from "../bundle.ts";

/** This is not a mutant: the filter only saves lookups, so the output must be the same without it. */
export const ALWAYS_MAYBE: Patch = {
  file: "services/dedupe/src/forwarder/id-store.ts",
  find: "generation.filter.markPresent(hashes, maybe);",
  replace: "maybe.fill(1);",
};

export const NO_REBUILD: Patch = {
  file: "services/dedupe/src/forwarder/id-store.ts",
  find: "filter.addHashes(hashKeys(page.map(([key]) => key.slice(prefix.length))));",
  replace: "",
};
