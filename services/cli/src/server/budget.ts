// Turns `--memory` into the plan that the process's roles share.
import { totalmem } from "node:os";
import type { MemoryPlan, MemoryUse } from "@sketchd/async";
import { SketchdError } from "@sketchd/core";
import { diskMemoryBytes } from "@sketchd/store";
import type { Role } from "./roles.ts";

const MiB = 2 ** 20;
const UNITS = "kmgt";

/** Node, the code, and V8's young generation. */
const RUNTIME_BYTES = 96 * MiB;
/** The part of the budget that is left for garbage which awaits collection. */
export const GARBAGE_SHARE = 1 / 8;
/** With less than this for each of its uses, a process could not hold a few fetches, deltas or pages of rows. */
const USE_BYTES_MIN = 16 * MiB;
/** A process may exceed its budget by a fifth, which must still fit its container. */
const CONTAINER_SHARE = 0.8;
const MACHINE_SHARE = 0.25;
/** With this much, one process that runs every role serves the largest requests that `LIMITS` allows. */
const AMPLE_BYTES = 3072 * MiB;

const USES: Record<Role, readonly MemoryUse[]> = {
  worker: ["fetches", "unsaved"],
  merger: ["fetches", "unsaved", "posts", "scans", "caches"],
  query: ["posts", "questions"],
  replicator: ["fetches", "unsaved"],
  dedupe: ["fetches", "unsaved"],
};

/** Reads a size such as `512MB`, `512Mi` or `1.5g`. All units are binary. */
export function parseSize(text: string): number | undefined {
  const [, digits, unit] = /^(\d+(?:\.\d+)?) ?([kmgt])i?b?$/.exec(text.toLowerCase()) ?? [];
  const bytes = Math.floor(Number(digits) * 1024 ** (UNITS.indexOf(unit ?? "") + 1));
  return Number.isSafeInteger(bytes) ? bytes : undefined;
}

/** Without a container's limit, Node reports 0, undefined or about 2^64, depending on its version. */
export function defaultLimit(
  containerBytes = process.constrainedMemory(),
  machineBytes = totalmem(),
): number {
  if (containerBytes > 0 && containerBytes < machineBytes) return containerBytes * CONTAINER_SHARE;
  return Math.min(Math.max(machineBytes * MACHINE_SHARE, AMPLE_BYTES), machineBytes * CONTAINER_SHARE);
}

/** Refuses an `askedBytes` that is too small. A default that is too small is raised to the least that works. */
export function planMemory(
  roles: readonly Role[],
  isStandalone: boolean,
  askedBytes: number | undefined,
  defaultBytes = defaultLimit(),
): MemoryPlan {
  const uses = [...new Set(roles.flatMap((role) => USES[role]))].filter(
    (use) => !isStandalone || use !== "fetches",
  );
  const hasDisk = roles.includes("merger") || roles.includes("dedupe");
  const fixedBytes = (limit: number): number => RUNTIME_BYTES + (hasDisk ? diskMemoryBytes(limit) : 0);
  const leastMib = Math.ceil((fixedBytes(0) + uses.length * USE_BYTES_MIN) / (1 - GARBAGE_SHARE) / MiB);
  if (askedBytes !== undefined && askedBytes < leastMib * MiB) {
    const problem = `--memory ${Math.floor(askedBytes / MiB)}MB is too little`;
    throw new SketchdError("bad_config", `${problem}; this command needs at least ${leastMib}MB`);
  }
  const limitBytes = askedBytes ?? Math.max(Math.floor(defaultBytes / MiB), leastMib) * MiB;
  return { limitBytes, overheadBytes: fixedBytes(limitBytes) + Math.floor(limitBytes * GARBAGE_SHARE), uses };
}
