// Configured sketches, read by name. Each answer covers all groups and every retained window.
import { isUtf8 } from "node:buffer";
import type { Sketch } from "@sketchd/core";
import { contains } from "../questions/contains.ts";
import { count } from "../questions/count.ts";
import { IncompleteError } from "../questions/coverage.ts";
import { exportUnion } from "../questions/exchange.ts";
import { lookupOfParameters } from "../http/parameters.ts";
import type { Cluster } from "../options.ts";
import { RedisError } from "./errors.ts";

const EVERYTHING = { where: new Map() };

export async function countOf(cluster: Cluster, sketch: Sketch): Promise<number> {
  if (!sketch.type.estimate) throw cannot(sketch, "can't count");
  return (await whole(sketch, count(cluster, sketch, { ...EVERYTHING, by: [] }))).count;
}

export async function redisValueOf(cluster: Cluster, sketch: Sketch): Promise<Uint8Array> {
  if (!sketch.type.formats.has("redis")) throw cannot(sketch, "is no HyperLogLog");
  return (await whole(sketch, exportUnion(cluster, sketch, { ...EVERYTHING, format: "redis" }))).bytes;
}

export async function lookUp(cluster: Cluster, sketch: Sketch, items: readonly Buffer[]): Promise<boolean[]> {
  const { name, type, by } = sketch;
  if (!type.lookup) throw cannot(sketch, "can't look items up");
  if (by.length > 0 && type.storage.shardBy === "key")
    throw new RedisError(`ERR sketch "${name}" has groups, so look items up over HTTP`);
  // Decoding would turn it into another key, which is absent.
  if (!items.every((item) => isUtf8(item)))
    throw new RedisError(`ERR an item of sketch "${name}" must be UTF-8`);
  // As in a URL, a composite key is a JSON array.
  const question = lookupOfParameters(sketch, { key: items.map((item) => item.toString()) });
  return (await whole(sketch, contains(cluster, sketch, question))).present;
}

function cannot({ name, type }: Sketch, problem: string): RedisError {
  return new RedisError(`WRONGTYPE sketch "${name}" is of type ${type.name}, which ${problem}`);
}

/** A Redis command has no way to ask for a partial answer, so the ways on are others than over HTTP. */
async function whole<Answer>({ name }: Sketch, answer: Promise<Answer>): Promise<Answer> {
  try {
    return await answer;
  } catch (error) {
    if (!(error instanceof IncompleteError)) throw error;
    throw new RedisError(
      `ERR ${error.problem}; ask over HTTP with partial=true, or see "sketchd accept ${name}"`,
    );
  }
}
