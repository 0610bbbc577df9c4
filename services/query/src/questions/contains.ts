import { TimeSlice } from "@sketchd/async";
import {
  canLookUp,
  everyShard,
  type Layout,
  LIMITS,
  shardOfKey,
  type Sketch,
  SketchdError,
} from "@sketchd/core";
import { lookupHashes } from "@sketchd/fold";
import type { pb } from "@sketchd/proto";
import type { Hashes } from "@sketchd/sketch";
import type { ContainsAnswer, Freshness } from "../answers.ts";
import { badRequest } from "../errors.ts";
import type { Cluster } from "../options.ts";
import type { Key } from "./keys.ts";
import { type CheckedResults, fetchRetained, freshnessOf, type Question, select } from "./shard-results.ts";
import { cover, describeRange } from "./time/range.ts";
import { questions } from "./unions.ts";
import { GroupSelector } from "./where.ts";

export interface ContainsQuestion extends Question {
  readonly keys: Key[];
}

/** The hashes that are looked up in one shard. */
interface ShardLookup {
  readonly shard: number;
  /** For each hash, the index of its key. */
  readonly keys: Uint32Array;
  readonly hashes: Hashes;
}

interface Plan {
  readonly lookups: readonly ShardLookup[];
  readonly filters?: pb.GroupFilter.$Properties[];
  /** How many times each key is looked up. Each lookup is another chance of a false positive. */
  readonly lookupsPerKey: number;
}

/** The part of a lookup that succeeds or fails as one. */
export interface ShardAnswer {
  /** The indexes of its keys. */
  readonly indexes: Uint32Array;
  /** `present` has a 1 for each of those keys that was seen. */
  readonly answer: Promise<Freshness & { readonly present: Uint8Array }>;
}

/** Roughly what a lookup holds while it runs, here and in a merger of this process. */
const BYTES_PER = { shard: 4096, key: 64 } as const;

/** Answers whether each key was seen in any of the matching groups. */
export function contains(
  cluster: Cluster,
  sketch: Sketch,
  question: ContainsQuestion,
): Promise<ContainsAnswer> {
  return withPlan(cluster, sketch, question, async (plan) => {
    const fetched = await fetchLookups(cluster, sketch, question, plan);
    const { results, coverage } = fetched;
    const present = new Array<boolean>(question.keys.length).fill(false);
    for (const [index, { keys }] of plan.lookups.entries()) {
      const found = results[index]!.present;
      for (let at = 0; at < found.length; at++) if (found[at] === 1) present[keys[at]!] = true;
    }
    const errorRate = Math.min(
      1,
      plan.lookupsPerKey * Math.max(...results.map((result) => result.errorRate)),
    );
    const bounded = question.from !== undefined || question.to !== undefined;
    return {
      present,
      errorRate,
      ...(bounded && describeRange(question, coverage.range)),
      ...freshnessOf(cluster.layout, fetched),
    };
  });
}

/**
 * Like `contains`, for the keys of unrelated callers, so a shard's failure affects only the keys that need it. A sketch
 * that is sharded by key must have no groups.
 */
export function containsByShard(
  cluster: Cluster,
  sketch: Sketch,
  question: ContainsQuestion,
  visit: (part: ShardAnswer) => Promise<void>,
): Promise<void> {
  return withPlan(cluster, sketch, question, async (plan) => {
    const ask = async (lookups: readonly ShardLookup[]): ShardAnswer["answer"] => {
      const fetched = await fetchLookups(cluster, sketch, question, { ...plan, lookups });
      const present = fetched.results
        .map((result) => result.present)
        .reduce((some, others) => some.map((flag, at) => flag | others[at]!));
      return { present, ...freshnessOf(cluster.layout, fetched) };
    };
    const parts = plan.lookupsPerKey === 1 ? plan.lookups.map((lookup) => [lookup]) : [plan.lookups];
    await Promise.all(parts.map((lookups) => visit({ indexes: lookups[0]!.keys, answer: ask(lookups) })));
  });
}

/** Throws unless the sketch can look these keys up. */
export function checkKeys(sketch: Sketch, keys: readonly Key[]): void {
  requireWithinLimits(keys, 1);
  // Any text is a key of the other sketches.
  if (sketch.key.length > 1 || sketch.type.keys === "ids") lookupHashes(sketch, [], keys);
}

function withPlan<Answer>(
  { layout }: Cluster,
  sketch: Sketch,
  { keys, where }: ContainsQuestion,
  answer: (plan: Plan) => Promise<Answer>,
): Promise<Answer> {
  const { name, type } = sketch;
  return questions.run(async (meter) => {
    meter.hold(BYTES_PER.shard * Math.min(keys.length, layout.shards) + BYTES_PER.key * keys.length);
    if (!canLookUp(type))
      throw badRequest(`sketch "${name}" is of type ${type.name}, which can't look keys up`);
    const plan = type.storage.shardBy === "key" ? planByKey : planByGroup;
    return answer(await plan(layout, sketch, new GroupSelector(sketch, where), keys));
  });
}

/** The results are in the order of the lookups. */
function fetchLookups(
  cluster: Cluster,
  sketch: Sketch,
  question: Question,
  { lookups, filters }: Plan,
): Promise<CheckedResults> {
  return fetchRetained(cluster, sketch, question, async (floor) => {
    const range = cover(sketch, question, floor);
    const results = lookups.map(async ({ shard, keys, hashes: { buffer, byteOffset, byteLength } }) => {
      const hashes = new Uint8Array(buffer, byteOffset, byteLength);
      const result = await select(cluster, shard, sketch, range, { lookup: { hashes, filters } });
      if (result.present.length !== keys.length) throw new Error(`shard ${shard} left keys unanswered`);
      return result;
    });
    return { results: await Promise.all(results) };
  });
}

/** For sketches that are sharded by key: each pair of key and group is hashed, and goes to the shard of its hash. */
async function planByKey(
  layout: Layout,
  sketch: Sketch,
  selector: GroupSelector,
  keys: readonly Key[],
): Promise<Plan> {
  selector.requireEveryField("contains");
  requireWithinLimits(keys, selector.count());
  const hashesByGroup: Hashes[] = [];
  const slice = new TimeSlice();
  for (const group of selector.groups()) {
    if (hashesByGroup.length > 0 && slice.isOver) await slice.next();
    hashesByGroup.push(lookupHashes(sketch, group, keys));
  }
  return { lookups: splitByShard(hashesByGroup, layout), lookupsPerKey: hashesByGroup.length };
}

/** For sketches that are sharded by group: all keys go to every shard that may hold a matching group. */
function planByGroup(layout: Layout, sketch: Sketch, selector: GroupSelector, keys: readonly Key[]): Plan {
  requireWithinLimits(keys, 1);
  const lookup = { keys: Uint32Array.from(keys.keys()), hashes: lookupHashes(sketch, [], keys) };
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
  if (typeof key !== "string") return key.some(isTooLong);
  // A UTF-16 unit takes three bytes at most.
  return 3 * key.length > LIMITS.keyBytes && Buffer.byteLength(key) > LIMITS.keyBytes;
}

/** A counting sort, so that all shards' hashes share one array. */
function splitByShard(hashesByGroup: readonly Hashes[], layout: Layout): ShardLookup[] {
  const count = hashesByGroup[0]!.length / 2;
  const total = count * hashesByGroup.length;
  const words = new Uint32Array(4 * total);
  const [shards, keys, sorted] = [
    words.subarray(0, total),
    words.subarray(total, 2 * total),
    words.subarray(2 * total),
  ];
  const ends = new Uint32Array(layout.shards);
  let at = 0;
  for (const hashes of hashesByGroup) {
    for (let key = 0; key < count; key++, at++) {
      shards[at] = shardOfKey(hashes[2 * key]!, hashes[2 * key + 1]!, ends.length);
      ends[shards[at]!]!++;
    }
  }
  for (let shard = 1; shard < ends.length; shard++) ends[shard]! += ends[shard - 1]!;

  const starts = ends.slice();
  at = 0;
  for (const hashes of hashesByGroup) {
    for (let key = 0; key < count; key++, at++) {
      const to = --starts[shards[at]!]!;
      keys[to] = key;
      sorted[2 * to] = hashes[2 * key]!;
      sorted[2 * to + 1] = hashes[2 * key + 1]!;
    }
  }
  const lookups = everyShard(layout).map((shard) => ({
    shard,
    keys: keys.subarray(starts[shard], ends[shard]),
    hashes: sorted.subarray(2 * starts[shard]!, 2 * ends[shard]!),
  }));
  const needed = lookups.filter((lookup) => lookup.keys.length > 0);
  // Even with no keys, one shard is asked, since an answer needs an `asOf`.
  return needed.length > 0 ? needed : lookups.slice(0, 1);
}
