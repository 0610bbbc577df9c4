import { canLookUp, type Layout, LIMITS, shardOfKey, type Sketch, SketchdError } from "@sketchd/core";
import { lookupHashes } from "@sketchd/fold";
import type { pb } from "@sketchd/proto";
import type { Hashes } from "@sketchd/sketch";
import type { ContainsAnswer } from "../answers.ts";
import { badRequest } from "../errors.ts";
import { type Cluster, everyShard } from "../options.ts";
import type { Key } from "./keys.ts";
import { fetchRetained, freshnessOf, type Question, select } from "./shard-results.ts";
import { cover, describeRange } from "./time/range.ts";
import { GroupSelector } from "./where.ts";

export interface ContainsQuestion extends Question {
  readonly keys: Key[];
}

/** The hashes that are looked up in one shard. */
interface ShardLookup {
  readonly shard: number;
  /** For each hash, the index of its key. */
  readonly keys: number[];
  /** The 64-bit hashes, each as its low and then its high 32 bits. */
  readonly halves: number[];
}

interface Plan {
  readonly lookups: readonly ShardLookup[];
  readonly filters?: pb.GroupFilter.$Properties[];
  /** How many times each key is looked up. Each lookup is another chance of a false positive. */
  readonly lookupsPerKey: number;
}

/** Answers whether each key was seen in any of the matching groups. */
export async function contains(
  cluster: Cluster,
  sketch: Sketch,
  question: ContainsQuestion,
): Promise<ContainsAnswer> {
  const { keys } = question;
  const { name, type } = sketch;
  if (!canLookUp(type))
    throw badRequest(`sketch "${name}" is of type ${type.name}, which can't look keys up`);
  const plan = type.storage.shardBy === "key" ? planByKey : planByGroup;
  const selector = new GroupSelector(sketch, question.where);
  const { lookups, filters, lookupsPerKey } = plan(cluster.layout, sketch, selector, keys);
  const fetched = await fetchRetained(cluster, sketch, question, async (floor) => {
    const range = cover(sketch, question, floor);
    const results = lookups.map(({ shard, halves }) => {
      const hashes = new Uint8Array(new Uint32Array(halves).buffer);
      return select(cluster, shard, sketch, range, { lookup: { hashes, filters } });
    });
    return { results: await Promise.all(results) };
  });

  const { results, coverage } = fetched;
  const present = keys.map(() => false);
  for (const [index, lookup] of lookups.entries()) {
    const found = results[index]?.present;
    if (found?.length !== lookup.keys.length) throw new Error(`shard ${lookup.shard} left keys unanswered`);
    lookup.keys.forEach((key, position) => (present[key] ||= found[position] === 1));
  }
  const errorRate = Math.min(1, lookupsPerKey * Math.max(...results.map((result) => result.errorRate)));
  const bounded = question.from !== undefined || question.to !== undefined;
  return {
    present,
    errorRate,
    ...(bounded && describeRange(question, coverage.range)),
    ...freshnessOf(cluster.layout, fetched),
  };
}

/** For sketches that are sharded by key: each pair of key and group is hashed, and goes to the shard of its hash. */
function planByKey(layout: Layout, sketch: Sketch, selector: GroupSelector, keys: readonly Key[]): Plan {
  selector.requireEveryField("contains");
  requireWithinLimits(keys, selector.count());
  const hashesByGroup = selector.groups().map((group) => lookupHashes(sketch, group, keys));
  return { lookups: splitByShard(hashesByGroup, layout), lookupsPerKey: hashesByGroup.length };
}

/** For sketches that are sharded by group: all keys go to every shard that may hold a matching group. */
function planByGroup(layout: Layout, sketch: Sketch, selector: GroupSelector, keys: readonly Key[]): Plan {
  requireWithinLimits(keys, 1);
  const lookup = { keys: [...keys.keys()], halves: [...lookupHashes(sketch, [], keys)] };
  const lookups = selector.shards(layout).map((shard) => ({ shard, ...lookup }));
  return { lookups, filters: selector.filters(), lookupsPerKey: lookups.length };
}

function requireWithinLimits(keys: readonly Key[], timesEach: number): void {
  const total = Math.max(1, keys.length) * timesEach;
  if (total > LIMITS.keysPerRequest) {
    const counting = timesEach > 1 ? ", counting each once a group" : "";
    const problem = `a request may look up ${LIMITS.keysPerRequest} keys${counting}`;
    throw new SketchdError("too_large", `${problem}, and this one has ${total}`);
  }
  if (keys.some(isTooLong)) throw badRequest(`a key may have ${LIMITS.keyBytes} bytes at most`);
}

/** Events with such a key are dropped, so the answer "absent" could deny a key that was sent. */
function isTooLong(key: Key): boolean {
  return typeof key === "string" ? Buffer.byteLength(key) > LIMITS.keyBytes : key.some(isTooLong);
}

function splitByShard(hashesByGroup: readonly Hashes[], layout: Layout): ShardLookup[] {
  const lookups = everyShard(layout).map((shard): ShardLookup => ({ shard, keys: [], halves: [] }));
  for (const hashes of hashesByGroup) {
    for (let key = 0; key < hashes.length / 2; key++) {
      const low = hashes[2 * key] ?? 0;
      const high = hashes[2 * key + 1] ?? 0;
      const lookup = lookups[shardOfKey(low, high, layout.shards)];
      lookup?.keys.push(key);
      lookup?.halves.push(low, high);
    }
  }
  const needed = lookups.filter((lookup) => lookup.keys.length > 0);
  // Even with no keys, one shard is asked, since an answer needs an `asOf`.
  return needed.length > 0 ? needed : lookups.slice(0, 1);
}
