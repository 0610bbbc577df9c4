// Redis clients can read configured sketches by name. Each answer covers all groups and every retained window.
import { isUtf8 } from "node:buffer";
import { setImmediate } from "node:timers/promises";
import { coalesced } from "@sketchd/async";
import { canLookUp, type Sketch } from "@sketchd/core";
import type { Freshness } from "../answers.ts";
import type { Cluster } from "../options.ts";
import { checkKeys, containsByShard, type ShardAnswer } from "../questions/contains.ts";
import { count } from "../questions/count.ts";
import { IncompleteError } from "../questions/coverage.ts";
import { exportUnion } from "../questions/export.ts";
import { describeGap } from "../questions/gaps.ts";
import { type Key, parseKeys } from "../questions/keys.ts";
import { RedisError } from "./errors.ts";
import { Pending, type Results } from "./pending.ts";
import { bytesOf, isAscii, type Word } from "./words.ts";

const EVERYTHING = { where: new Map() };
/** A command with more keys than this has a lookup of its own. */
const SHARED_KEYS_MAX = 4096;

/** A lookup that many commands share. */
interface SharedLookup extends Results<boolean[]> {
  readonly keys: Key[];
}

/** Reads one sketch for all clients. The reads that arrive in one turn of the event loop share a question. */
export class ConfiguredSketch {
  readonly definition: Sketch;
  readonly #cluster: Cluster;
  #open: SharedLookup | undefined;

  constructor(cluster: Cluster, definition: Sketch) {
    this.#cluster = cluster;
    this.definition = definition;
  }

  readonly count = coalesced(async (): Promise<number> => {
    if (!this.definition.type.estimate) throw this.#wrongType("can't count");
    return (await this.#whole(count(this.#cluster, this.definition, { ...EVERYTHING, by: [] }))).count;
  });

  readonly redisValue = coalesced(async (): Promise<Uint8Array> => {
    if (!this.definition.type.formats.has("redis")) throw this.#wrongType("is no HyperLogLog");
    const question = { ...EVERYTHING, format: "redis" };
    return (await this.#whole(exportUnion(this.#cluster, this.definition, question))).bytes;
  });

  lookUp(items: readonly Word[]): Pending<boolean[]> {
    const keys = this.#keysOf(items);
    if (!this.#open || this.#open.keys.length + keys.length > SHARED_KEYS_MAX) this.#open = this.#newLookup();
    const shared = this.#open.keys;
    const start = shared.length;
    for (const key of keys) shared.push(key);
    return new Pending(this.#open, start, shared.length);
  }

  /** Checks a command's items before they join a lookup, where a bad one would fail the other commands. */
  #keysOf(items: readonly Word[]): Key[] {
    const { name, type, by } = this.definition;
    if (!canLookUp(type)) throw this.#wrongType("can't look items up");
    if (by.length > 0 && type.storage.shardBy === "key")
      throw new RedisError(`ERR sketch "${name}" has groups, so look items up over HTTP`);
    const keys = parseKeys(this.definition, items.map(this.#textOf));
    checkKeys(this.definition, keys);
    return keys;
  }

  readonly #textOf = (item: Word): string => {
    if (isAscii(item)) return item;
    const bytes = bytesOf(item);
    if (isUtf8(bytes)) return bytes.toString();
    // Decoding invalid UTF-8 would give a different key, and so a false "absent".
    throw new RedisError(`ERR an item of sketch "${this.definition.name}" must be UTF-8`);
  };

  #newLookup(): SharedLookup {
    const keys: Key[] = [];
    /** Gives for each key whether it is present, or the error of its shard. */
    const ask = async (): Promise<(boolean | Error)[]> => {
      await setImmediate();
      if (this.#open?.keys === keys) this.#open = undefined;
      const results = new Array<boolean | Error>(keys.length);
      const note = async ({ indexes, answer }: ShardAnswer): Promise<void> => {
        try {
          const { present } = await this.#whole(answer);
          for (let at = 0; at < indexes.length; at++) results[indexes[at]!] = present[at] === 1;
        } catch (error) {
          for (const index of indexes) results[index] = error as Error;
        }
      };
      await containsByShard(this.#cluster, this.definition, { ...EVERYTHING, keys }, note);
      return results;
    };
    const asked = Pending.from(ask());
    return {
      keys,
      settled: asked.settled,
      between: (start, end) => asked.get().slice(start, end).map(presenceOf),
    };
  }

  #wrongType(problem: string): RedisError {
    const { name, type } = this.definition;
    return new RedisError(`WRONGTYPE sketch "${name}" is of type ${type.name}, which ${problem}`);
  }

  /**
   * A Redis command can't ask for a partial answer, so an `incomplete` error needs other advice than over HTTP. Nor can a
   * reply say that it is incomplete, so events that a restore has lost are an error too.
   */
  async #whole<Answer extends Freshness>(asked: Promise<Answer>): Promise<Answer> {
    const { name } = this.definition;
    const refusal = (problem: string): RedisError =>
      new RedisError(`ERR ${problem}; ask over HTTP with partial=true, or see "sketchd accept ${name}"`);
    const answer = await asked.catch((error: unknown) => {
      throw error instanceof IncompleteError ? refusal(error.problem) : error;
    });
    const lost = answer.gaps?.find(({ cause }) => cause === "restored");
    if (lost) throw refusal(`sketch "${name}" lacks ${describeGap(lost)}`);
    return answer;
  }
}

function presenceOf(result: boolean | Error): boolean {
  if (typeof result === "boolean") return result;
  throw result;
}
