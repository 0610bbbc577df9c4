// Avro and Protobuf are translated to JSON here, so that one key extractor serves every format.
import { ignoreUnavailable, retry } from "@sketchd/async";
import { type Format, LIMITS, type Logger, type Source, type TopicPartition } from "@sketchd/core";
import { type Decoder, Undecodable } from "../decoding/decoder.ts";
import { plainDecoder } from "../protobuf/decoder.ts";
import { chooseMessage, readProto } from "../protobuf/file.ts";
import { frameOf } from "../registry/framing.ts";
import { type Resolved, SchemaCache } from "../registry/schema-cache.ts";
import type { ToJson } from "./slices.ts";
import { type Translator, translatedSource } from "./translated-source.ts";

/** Wraps a source, if its format needs it, so that its batches carry JSON for the key extractor. */
export async function decoded(
  source: Source,
  of: { name: string; format: Format },
  log: Logger,
): Promise<Source> {
  const { name, registry, proto, message } = of.format;
  if (name === "json" || name === "text") return source;
  if (registry) {
    const { RegistryClient } = await import("../registry/client.ts");
    const schemas = new SchemaCache(new RegistryClient(registry), of.format, source);
    return translatedSource(source, (partition) =>
      byRegistry(schemas, { source: of.name, ...partition }, log),
    );
  }
  const decoder = plainDecoder(chooseMessage(readProto(proto!), message));
  const toJson: ToJson = ({ value }) => attempt(decoder, value!, "as Protobuf");
  return translatedSource(source, () => ({ toJson, prepare: () => undefined }));
}

function byRegistry(schemas: SchemaCache, at: TopicPartition & { source: string }, log: Logger): Translator {
  // The batch keeps its own references to its decoders, in case the cache evicts them.
  const resolved: Resolved = new Map();
  return {
    prepare(records) {
      const pending = schemas.lookUp(at.topic, records, resolved);
      if (pending.size === 0) return undefined;
      const onRetry = ({ message: reason }: Error): void => {
        const [first] = pending.values();
        log.warn({ ...at, offset: first?.offset, reason, stalled: true }, "the partition waits for a schema");
      };
      return (signal) =>
        retry(() => schemas.resolve(at.topic, pending, resolved, signal), { signal, onRetry }).catch(
          ignoreUnavailable,
        );
    },
    toJson(record) {
      const frame = frameOf(record);
      if (!frame) return { reason: "the value is not in Schema Registry framing" };
      const found = resolved.get(frame.id)!;
      return typeof found === "function" ? attempt(found, frame.payload, `with schema ${frame.id}`) : found;
    },
  };
}

function attempt(decoder: Decoder, value: Uint8Array, how: string): ReturnType<ToJson> {
  if (value.length > LIMITS.eventBytes) return { reason: "the value is too large for an event" };
  try {
    return decoder(Buffer.from(value.buffer, value.byteOffset, value.length));
  } catch (error) {
    // Other errors occur if a schema gives a well-known name to its own message. No record may crash the process.
    const problem = error instanceof Undecodable ? error.message : "it does not fit the schema";
    return { reason: `the value can't be read ${how}: ${problem}` };
  }
}
