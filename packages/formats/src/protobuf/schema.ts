import { resolveWithoutMissingExtensions } from "@sketchd/proto";
import protobuf from "protobufjs";

/** Registries have these files built in, so schemas import them with no reference. protobufjs has google/protobuf/*. */
const BUILT_IN = new Map(
  Object.entries({
    "confluent/type/decimal": "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    "google/type/date": "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    "google/type/decimal": "message Decimal { string value = 1; }",
    "google/type/latlng": "message LatLng { double latitude = 1; double longitude = 2; }",
    "google/type/money": "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    "google/type/timeofday":
      "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
  }).map(([path, message]) => [
    `${path}.proto`,
    `syntax = "proto3"; package ${path.split("/", 2).join(".")}; ${message}`,
  ]),
);

/**
 * Parses a .proto file, and returns its own top-level messages in order. A missing import is an error only if a field
 * needs it, since many imports declare nothing but options.
 */
export function parseProto(text: string, imported: (name: string) => string | undefined): protobuf.Type[] {
  const root = new protobuf.Root();
  const wanted = new Set<string>();
  const parse = (source: string): string | undefined => {
    const parsed = protobuf.parse(source.replace(/^\ufeff/, ""), root, { keepCase: true });
    for (const name of [...(parsed.imports ?? []), ...(parsed.weakImports ?? [])]) wanted.add(name);
    return parsed.package;
  };

  const packageName = parse(text);
  const messages = messagesIn(packageName ? root.define(packageName) : root);
  const missing: string[] = [];
  for (const name of wanted) {
    const common = name.startsWith("google/protobuf/") ? protobuf.common.get(name) : null;
    const source = common ? undefined : (imported(name) ?? BUILT_IN.get(name));
    if (common?.nested) root.addJSON(common.nested);
    else if (source !== undefined) parse(source);
    else missing.push(name);
  }
  try {
    // Extensions of missing messages only declare options.
    resolveWithoutMissingExtensions(root);
  } catch (cause) {
    if (missing.length === 0 || !(cause instanceof Error)) throw cause;
    throw new Error(`${cause.message}; these imports were not found: ${missing.join(", ")}`, { cause });
  }
  return messages;
}

export function messagesIn(parent: protobuf.NamespaceBase): protobuf.Type[] {
  return parent.nestedArray.filter((each) => each instanceof protobuf.Type);
}
