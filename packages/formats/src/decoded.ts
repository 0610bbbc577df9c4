// Avro and Protobuf become JSON here, so that one key extractor serves every format.
import { ignoreUnavailable, retry } from "@sketchd/async";
import { type Format, LIMITS, type Logger, type Source } from "@sketchd/core";
import { type Decoder, Undecodable } from "./decoder.ts";
import { FRAMING_BYTES, schemaIdOf } from "./framing.ts";
import { plainDecoder } from "./protobuf/decoder.ts";
import { chooseMessage, readProto } from "./protobuf/file.ts";
import { type Resolved, Schemas } from "./schemas.ts";
import type { ToJson } from "./slices.ts";
import { type Prepare, TranslatedSource } from "./source.ts";

/** The source, with batches that the key extractor can read. */
export async function decoded(
  source: Source,
  of: { name: string; format: Format },
  log: Logger,
): Promise<Source> {
  const { name, registry, proto, message } = of.format;
  if (name === "json" || name === "text") return source;
  if (registry) {
    const { Registry } = await import("./registry.ts");
    const schemas = new Schemas(new Registry(registry), name, source);
    return new TranslatedSource(source, byRegistry(schemas, of.name, log));
  }
  const decoder = plainDecoder(chooseMessage(readProto(proto!), message));
  const toJson: ToJson = (value) => attempt(decoder, value, "as Protobuf");
  return new TranslatedSource(source, () => ({ toJson }));
}

function byRegistry(schemas: Schemas, source: string, log: Logger): Prepare {
  return (records) => {
    // The batch keeps its own decoders, whatever the cache drops meanwhile.
    const resolved: Resolved = new Map();
    const open = schemas.lookUp(records, resolved);
    const toJson: ToJson = (value) => {
      const id = schemaIdOf(value);
      const found = id === undefined ? undefined : resolved.get(id);
      if (typeof found === "function")
        return attempt(found, value.subarray(FRAMING_BYTES), `with schema ${id}`);
      return found ?? { reason: "the value is not in Schema Registry framing" };
    };
    const wait = (partition: number, signal: AbortSignal): Promise<void> =>
      retry(() => schemas.resolve(open, resolved, signal), {
        signal,
        onRetry: ({ message: reason }) =>
          log.warn(
            { source, partition, offset: records[0]?.offset, reason },
            "the partition waits for a schema",
          ),
      }).catch(ignoreUnavailable);
    return { toJson, wait: open.size > 0 ? wait : undefined };
  };
}

function attempt(decoder: Decoder, value: Uint8Array, how: string): ReturnType<ToJson> {
  if (value.length > LIMITS.eventBytes) return { reason: "the value is too large for an event" };
  try {
    return decoder(Buffer.from(value.buffer, value.byteOffset, value.length));
  } catch (error) {
    // A schema may give a well-known name to a message of its own. No record may end the process.
    const problem = error instanceof Undecodable ? error.message : "it does not fit the schema";
    return { reason: `the value can't be read ${how}: ${problem}` };
  }
}
