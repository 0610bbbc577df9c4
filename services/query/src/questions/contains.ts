import { type Layout, LIMITS, shardOfKey, type Sketch, SketchdError } from "@sketchd/core";
import { lookupHashes } from "@sketchd/fold";
import type { pb } from "@sketchd/proto";
import type { Hashes } from "@sketchd/sketch";
import type { ContainsAnswer } from "../answers.ts";
import type { Cluster } from "../options.ts";
import { freshnessOf, gatherRetained, type Question, select } from "./shard-results.ts";
import { badRequest } from "../refusals.ts";
import { cover, describeRange } from "./time/range.ts";
import { countGroups, filtersOf, groupsOf, type Pins, pinsOf, requireAllPinned, shardsOf } from "./where.ts";

/** A composite key is a list of its parts. */
export type Key = string | string[];

export interface ContainsQuestion extends Question {
  readonly keys: Key[];
}

/** One shard's share of a lookup. */
interface Batch {
  readonly shard: number;
  /** For each hash, the index of its key. */
  readonly keys: number[];
  readonly halves: number[];
}

interface Plan {
  readonly batches: readonly Batch[];
  readonly filters?: pb.GroupFilter.$Properties[];
  /** How many times each key is looked up, each of which may be a false positive. */
  readonly chances: number;
}

/** Whether each key was seen, in any of the matching groups. */
export async function contains(
  cluster: Cluster,
  sketch: Sketch,
  question: ContainsQuestion,
): Promise<ContainsAnswer> {
  const { keys } = question;
  const { name, type } = sketch;
  if (!type.lookup) throw badRequest(`sketch "${name}" is of type ${type.name}, which can't look keys up`);
  const plan = type.storage.shardBy === "key" ? planByKey : planByGroup;
  const { batches, filters, chances } = plan(cluster.layout, sketch, pinsOf(sketch, question.where), keys);
  const gathered = await gatherRetained(cluster, sketch, question, async (floor) => {
    const range = cover(sketch, question, floor);
    const asked = batches.map(({ shard, halves }) => {
      const hashes = new Uint8Array(new Uint32Array(halves).buffer);
      return select(cluster, shard, sketch, range, { lookup: { hashes, filters } });
    });
    return { parts: await Promise.all(asked) };
  });

  const { parts, coverage } = gathered;
  const present = keys.map(() => false);
  for (const [index, batch] of batches.entries()) {
    const found = parts[index]?.present;
    if (found?.length !== batch.keys.length) throw new Error(`shard ${batch.shard} left keys unanswered`);
    batch.keys.forEach((key, position) => (present[key] ||= found[position] === 1));
  }
  const errorRate = Math.min(1, chances * Math.max(...parts.map((part) => part.errorRate)));
  const bounded = question.from !== undefined || question.to !== undefined;
  return {
    present,
    errorRate,
    ...(bounded && describeRange(question, coverage.range)),
    ...freshnessOf(cluster.layout, gathered),
  };
}

/** Each key, with each group hashed into it, goes to its own shard. */
function planByKey({ shards }: Layout, sketch: Sketch, pins: Pins, keys: readonly Key[]): Plan {
  requireAllPinned(sketch, pins, "contains");
  requireWithinLimits(keys, countGroups(pins));
  const hashesByGroup = groupsOf(pins).map((group) => lookupHashes(sketch, group, keys));
  return { batches: splitByShard(hashesByGroup, shards), chances: hashesByGroup.length };
}

/** All keys go to every shard that may hold a matching group. */
function planByGroup(layout: Layout, sketch: Sketch, pins: Pins, keys: readonly Key[]): Plan {
  requireWithinLimits(keys, 1);
  const batch = { keys: [...keys.keys()], halves: [...lookupHashes(sketch, [], keys)] };
  const batches = shardsOf(sketch, pins, layout).map((shard) => ({ shard, ...batch }));
  return { batches, filters: filtersOf(pins), chances: batches.length };
}

function requireWithinLimits(keys: readonly Key[], timesEach: number): void {
  const lookups = Math.max(1, keys.length) * timesEach;
  if (lookups > LIMITS.keysPerRequest) {
    const counting = timesEach > 1 ? ", counting each once a group" : "";
    const problem = `a request may look up ${LIMITS.keysPerRequest} keys${counting}`;
    throw new SketchdError("too_large", `${problem}, and this one has ${lookups}`);
  }
  if (keys.some(isTooLong)) throw badRequest(`a key may have ${LIMITS.keyBytes} bytes at most`);
}

/** An event with such a key was refused, so "absent" would deny a key that was sent. */
function isTooLong(key: Key): boolean {
  return typeof key === "string" ? Buffer.byteLength(key) > LIMITS.keyBytes : key.some(isTooLong);
}

function splitByShard(hashesByGroup: readonly Hashes[], shards: number): Batch[] {
  const batches = Array.from({ length: shards }, (_, shard): Batch => ({ shard, keys: [], halves: [] }));
  for (const hashes of hashesByGroup) {
    for (let key = 0; key < hashes.length / 2; key++) {
      const low = hashes[2 * key] ?? 0;
      const high = hashes[2 * key + 1] ?? 0;
      const batch = batches[shardOfKey(low, high, shards)];
      batch?.keys.push(key);
      batch?.halves.push(low, high);
    }
  }
  const needed = batches.filter((batch) => batch.keys.length > 0);
  // Even with no keys, an answer has an `asOf`.
  return needed.length > 0 ? needed : batches.slice(0, 1);
}
