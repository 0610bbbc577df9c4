// Avro and Protobuf are translated to JSON here, so that one key extractor serves every format.
import { ignoreUnavailable, retry } from "@sketchd/async";
import { type Format, LIMITS, type Logger, type Source } from "@sketchd/core";
import { type Decoder, Undecodable } from "../decoding/decoder.ts";
import { plainDecoder } from "../protobuf/decoder.ts";
import { chooseMessage, readProto } from "../protobuf/file.ts";
import { FRAMING_BYTES, schemaIdOf } from "../registry/framing.ts";
import { type Resolved, SchemaCache } from "../registry/schema-cache.ts";
import type { ToJson } from "./slices.ts";
import { type Prepare, translatedSource } from "./translated-source.ts";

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
    const schemas = new SchemaCache(new RegistryClient(registry), name, source);
    return translatedSource(source, byRegistry(schemas, of.name, log));
  }
  const decoder = plainDecoder(chooseMessage(readProto(proto!), message));
  const toJson: ToJson = (value) => attempt(decoder, value, "as Protobuf");
  return translatedSource(source, () => ({ toJson }));
}

function byRegistry(schemas: SchemaCache, source: string, log: Logger): Prepare {
  return (records) => {
    // The batch keeps its own references to its decoders, in case the cache evicts them.
    const resolved: Resolved = new Map();
    const pending = schemas.lookUp(records, resolved);
    const toJson: ToJson = (value) => {
      const id = schemaIdOf(value);
      const found = id === undefined ? undefined : resolved.get(id);
      if (typeof found === "function")
        return attempt(found, value.subarray(FRAMING_BYTES), `with schema ${id}`);
      return found ?? { reason: "the value is not in Schema Registry framing" };
    };
    const wait = (partition: number, signal: AbortSignal): Promise<void> =>
      retry(() => schemas.resolve(pending, resolved, signal), {
        signal,
        onRetry: ({ message: reason }) =>
          log.warn(
            { source, partition, offset: records[0]?.offset, reason, stalled: true },
            "the partition waits for a schema",
          ),
      }).catch(ignoreUnavailable);
    return { toJson, wait: pending.size > 0 ? wait : undefined };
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
