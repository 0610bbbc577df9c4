import { messageOf, SketchdError, type Source, type StoredRecord } from "@sketchd/core";
import { LRUCache } from "lru-cache";
import { avroDecoder } from "../avro/decoder.ts";
import { parseAvro } from "../avro/schema.ts";
import type { Decoder } from "../decoding/decoder.ts";
import { indexedDecoder } from "../protobuf/decoder.ts";
import { parseProto } from "../protobuf/schema.ts";
import type { RegisteredSchema, RegistryClient } from "./client.ts";
import { schemaIdOf } from "./framing.ts";
import { commonSchemaIds } from "./sampling.ts";

const CACHED_SCHEMAS_MAX = 1000;
const CACHED_CHARACTERS_MAX = 16 * 1024 * 1024;
/** How long a new schema may take to reach the registry's node that we ask. */
const GRACE_MS = 5000;
const SAMPLE_INTERVAL_MS = 5000;

/** A schema id that has no decoder, with the reason and the time at which the registry was asked. */
export interface Unusable {
  readonly reason: string;
  readonly askedAt: number;
}

export type Resolved = Map<number, Decoder | Unusable>;

/**
 * Caches the decoders for one topic's schema ids.
 *
 * An unusable id means either a garbage record, which must not block its partition, or a misconfigured registry or
 * format, which must not get the whole topic rejected. To tell them apart, an id's records are rejected only once
 * the registry has had a usable schema for some record of this topic.
 */
export class SchemaCache {
  readonly #registry: RegistryClient;
  readonly #type: "AVRO" | "PROTOBUF";
  readonly #source: Source;
  readonly #decoders = new LRUCache<number, Decoder>({
    max: CACHED_SCHEMAS_MAX,
    maxSize: CACHED_CHARACTERS_MAX,
  });
  /** A separate cache, so that garbage ids can't evict a schema that would be needed during a registry outage. */
  readonly #unusable = new LRUCache<number, Unusable>({ max: CACHED_SCHEMAS_MAX, ttl: GRACE_MS });
  #hasUsableSchema = false;
  #nextSampleAt = 0;

  constructor(registry: RegistryClient, format: "avro" | "protobuf", source: Source) {
    this.#registry = registry;
    this.#type = format === "avro" ? "AVRO" : "PROTOBUF";
    this.#source = source;
  }

  /** Fills `resolved` from the cache, and returns the other ids, each with the latest timestamp of its records. */
  lookUp(records: readonly StoredRecord[], resolved: Resolved): Map<number, number> {
    const pending = new Map<number, number>();
    for (const { value, timestamp } of records) {
      const id = schemaIdOf(value);
      if (id === undefined || resolved.has(id)) continue;
      const decoder = this.#decoders.get(id);
      if (decoder) resolved.set(id, decoder);
      else pending.set(id, Math.max(timestamp, pending.get(id) ?? timestamp));
    }
    return pending;
  }

  /** Moves every id from `pending` to `resolved`, or throws `unavailable` and keeps the progress made so far. */
  async resolve(pending: Map<number, number>, resolved: Resolved, signal: AbortSignal): Promise<void> {
    let waiting: Unusable | undefined;
    for (const [id, timestamp] of pending) {
      const known = this.#decoders.get(id) ?? this.#unusable.get(id);
      const found = known && this.#isFinal(known, timestamp) ? known : await this.#load(id, signal);
      if (this.#isFinal(found, timestamp)) {
        resolved.set(id, found);
        pending.delete(id);
      } else if (typeof found === "object") {
        waiting = found;
      }
    }
    if (!waiting) return;
    if (!this.#hasUsableSchema) await this.#sampleTopic(signal);
    const next = this.#hasUsableSchema
      ? "asking again, in case it is new"
      : `${this.#registry.url} has had a usable schema for no record of the topic, so check registry and format`;
    throw new SketchdError("unavailable", `${waiting.reason}; ${next}`);
  }

  /** The grace period counts from the record's timestamp, so that many garbage records don't add up to a long wait. */
  #isFinal(found: Decoder | Unusable, timestamp: number): boolean {
    if (typeof found === "function") return true;
    return this.#hasUsableSchema && Math.abs(found.askedAt - timestamp) >= GRACE_MS;
  }

  /** Looks for a usable schema elsewhere in the topic, since garbage may be the first thing that this process reads. */
  async #sampleTopic(signal: AbortSignal): Promise<void> {
    if (performance.now() < this.#nextSampleAt) return;
    this.#nextSampleAt = Infinity;
    try {
      for (const id of await commonSchemaIds(this.#source, signal)) {
        if (!this.#hasUsableSchema) await this.#load(id, signal);
      }
    } finally {
      this.#nextSampleAt = performance.now() + SAMPLE_INTERVAL_MS;
    }
  }

  async #load(id: number, signal: AbortSignal): Promise<Decoder | Unusable> {
    const askedAt = Date.now();
    const unusable = (problem: string): Unusable => {
      const result = { reason: `schema ${id} ${problem}`, askedAt };
      this.#unusable.set(id, result);
      return result;
    };
    const schema = await this.#registry.schema(id, signal);
    if (!schema) return unusable("is not in the registry");
    if (schema.type !== this.#type) return unusable(`is ${schema.type.slice(0, 20)}, not ${this.#type}`);
    let decoder: Decoder;
    try {
      decoder = await this.#compile(schema);
    } catch (error) {
      // Garbage doesn't name a real schema of the right format, so these records are real, and worth waiting for.
      throw new SketchdError("unavailable", `schema ${id} can't be used: ${messageOf(error).slice(0, 300)}`);
    }
    const size = [schema.text, ...schema.references.values()].reduce((sum, text) => sum + text.length, 1);
    this.#decoders.set(id, decoder, { size });
    this.#hasUsableSchema = true;
    return decoder;
  }

  async #compile({ text, references }: RegisteredSchema): Promise<Decoder> {
    if (this.#type === "PROTOBUF") return indexedDecoder(parseProto(text, (name) => references.get(name)));
    // Two references may name two types of one schema.
    return avroDecoder(await parseAvro(text, new Set(references.values())));
  }
}
