import { messageOf, SketchdError, type Source, type StoredRecord } from "@sketchd/core";
import { LRUCache } from "lru-cache";
import { avroDecoder } from "./avro/decoder.ts";
import { parseAvro } from "./avro/schema.ts";
import type { Decoder } from "./decoder.ts";
import { schemaIdOf } from "./framing.ts";
import { indexedDecoder } from "./protobuf/decoder.ts";
import { parseProto } from "./protobuf/schema.ts";
import type { RegisteredSchema, Registry } from "./registry.ts";
import { commonSchemaIds } from "./survey.ts";

const CACHED_SCHEMAS_MAX = 1000;
const CACHED_CHARACTERS_MAX = 16 * 1024 * 1024;
/** How long a new schema may take to reach the registry's node that we ask. */
const GRACE_MS = 5000;
const SURVEY_INTERVAL_MS = 5000;

/** An id that leads to no decoder. */
export interface Unusable {
  readonly reason: string;
  readonly askedAt: number;
}

export type Resolved = Map<number, Decoder | Unusable>;

/**
 * The decoders of one topic's schema ids.
 *
 * An unusable id is either a garbage record, which must not hold up its partition, or the sign of a wrong registry
 * or format, which must not cost the whole topic. The records themselves tell which: ids are only given up on once
 * the registry has had a usable schema for some record of this topic.
 */
export class Schemas {
  readonly #registry: Registry;
  readonly #type: "AVRO" | "PROTOBUF";
  readonly #source: Source;
  readonly #decoders = new LRUCache<number, Decoder>({
    max: CACHED_SCHEMAS_MAX,
    maxSize: CACHED_CHARACTERS_MAX,
  });
  /** Apart, so that garbage pushes out no schema that an outage would then need. */
  readonly #unusable = new LRUCache<number, Unusable>({ max: CACHED_SCHEMAS_MAX, ttl: GRACE_MS });
  #knowsTopic = false;
  #nextSurveyAt = 0;

  constructor(registry: Registry, format: "avro" | "protobuf", source: Source) {
    this.#registry = registry;
    this.#type = format === "avro" ? "AVRO" : "PROTOBUF";
    this.#source = source;
  }

  /** Fills `resolved` from the cache, and returns the ids that are still open, each with its latest timestamp. */
  lookUp(records: readonly StoredRecord[], resolved: Resolved): Map<number, number> {
    const open = new Map<number, number>();
    for (const { value, timestamp } of records) {
      const id = schemaIdOf(value);
      if (id === undefined || resolved.has(id)) continue;
      const decoder = this.#decoders.get(id);
      if (decoder) resolved.set(id, decoder);
      else open.set(id, Math.max(timestamp, open.get(id) ?? timestamp));
    }
    return open;
  }

  /** Moves every id from `open` to `resolved`, or throws `unavailable` and keeps what it has done. */
  async resolve(open: Map<number, number>, resolved: Resolved, signal: AbortSignal): Promise<void> {
    let waiting: Unusable | undefined;
    for (const [id, timestamp] of open) {
      const known = this.#decoders.get(id) ?? this.#unusable.get(id);
      const found = known && this.#isFinal(known, timestamp) ? known : await this.#load(id, signal);
      if (this.#isFinal(found, timestamp)) {
        resolved.set(id, found);
        open.delete(id);
      } else if (typeof found === "object") {
        waiting = found;
      }
    }
    if (!waiting) return;
    if (!this.#knowsTopic) await this.#survey(signal);
    const next = this.#knowsTopic
      ? "asking again, in case it is new"
      : `${this.#registry.url} has had a usable schema for no record of the topic, so check registry and format`;
    throw new SketchdError("unavailable", `${waiting.reason}; ${next}`);
  }

  /** The grace runs from the record's timestamp, so no amount of garbage adds up to a longer wait. */
  #isFinal(found: Decoder | Unusable, timestamp: number): boolean {
    if (typeof found === "function") return true;
    return this.#knowsTopic && Math.abs(found.askedAt - timestamp) >= GRACE_MS;
  }

  /** Looks elsewhere in the topic, since the garbage may be the first thing that this process reads. */
  async #survey(signal: AbortSignal): Promise<void> {
    if (performance.now() < this.#nextSurveyAt) return;
    this.#nextSurveyAt = Infinity;
    try {
      for (const id of await commonSchemaIds(this.#source, signal)) {
        if (!this.#knowsTopic) await this.#load(id, signal);
      }
    } finally {
      this.#nextSurveyAt = performance.now() + SURVEY_INTERVAL_MS;
    }
  }

  async #load(id: number, signal: AbortSignal): Promise<Decoder | Unusable> {
    const askedAt = Date.now();
    const unusable = (problem: string): Unusable => {
      const verdict = { reason: `schema ${id} ${problem}`, askedAt };
      this.#unusable.set(id, verdict);
      return verdict;
    };
    const schema = await this.#registry.schema(id, signal);
    if (!schema) return unusable("is not in the registry");
    if (schema.type !== this.#type) return unusable(`is ${schema.type.slice(0, 20)}, not ${this.#type}`);
    let decoder: Decoder;
    try {
      decoder = await this.#compile(schema);
    } catch (error) {
      // No garbage leads to a real schema of the right format, so its records are worth waiting for.
      throw new SketchdError("unavailable", `schema ${id} can't be used: ${messageOf(error).slice(0, 300)}`);
    }
    const size = [schema.text, ...schema.references.values()].reduce((sum, text) => sum + text.length, 1);
    this.#decoders.set(id, decoder, { size });
    this.#knowsTopic = true;
    return decoder;
  }

  async #compile({ text, references }: RegisteredSchema): Promise<Decoder> {
    if (this.#type === "PROTOBUF") return indexedDecoder(parseProto(text, (name) => references.get(name)));
    // Two references may name two types of one schema.
    return avroDecoder(await parseAvro(text, new Set(references.values())));
  }
}
