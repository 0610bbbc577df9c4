// Configured sketches, read by name. Each answer covers all groups and every retained window.
import { isUtf8 } from "node:buffer";
import type { Sketch } from "@sketchd/core";
import type { Freshness } from "../answers.ts";
import { contains } from "../contains.ts";
import { count } from "../count.ts";
import { exportUnion } from "../exchange.ts";
import { lookupOfParameters } from "../http/parameters.ts";
import type { Cluster } from "../options.ts";
import { RedisError } from "./errors.ts";

const EVERYTHING = { where: new Map() };

export async function countOf(cluster: Cluster, sketch: Sketch): Promise<number> {
  if (!sketch.type.estimate) throw cannot(sketch, "can't count");
  return whole(sketch, await count(cluster, sketch, { ...EVERYTHING, by: [] })).count;
}

export async function redisValueOf(cluster: Cluster, sketch: Sketch): Promise<Uint8Array> {
  if (!sketch.type.formats.has("redis")) throw cannot(sketch, "is no HyperLogLog");
  return whole(sketch, await exportUnion(cluster, sketch, { ...EVERYTHING, format: "redis" })).bytes;
}

export async function lookUp(cluster: Cluster, sketch: Sketch, items: readonly Buffer[]): Promise<boolean[]> {
  const { name, type, by } = sketch;
  if (!type.lookup) throw cannot(sketch, "can't look items up");
  if (by.length > 0 && type.spread === "key")
    throw new RedisError(`ERR sketch "${name}" has groups, so look items up over HTTP`);
  // Decoding would turn it into another key, which is absent.
  if (!items.every((item) => isUtf8(item)))
    throw new RedisError(`ERR an item of sketch "${name}" must be UTF-8`);
  // As in a URL, a composite key is a JSON array.
  const question = lookupOfParameters(sketch, { key: items.map((item) => item.toString()) });
  return whole(sketch, await contains(cluster, sketch, question)).present;
}

function cannot({ name, type }: Sketch, problem: string): RedisError {
  return new RedisError(`WRONGTYPE sketch "${name}" is of type ${type.name}, which ${problem}`);
}

/** An HTTP answer tells of a gap beside its count. A Redis reply has no room for that. */
function whole<Answer extends Freshness>({ name }: Sketch, answer: Answer): Answer {
  if (!answer.gap) return answer;
  const problem = `sketch "${name}" misses ${answer.gap.offsets} offsets that Kafka deleted before they were read`;
  throw new RedisError(`ERR ${problem}; ask over HTTP, which answers all the same`);
}
