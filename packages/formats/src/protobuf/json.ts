// A decoded message as JSON. Unlike Protobuf's own JSON mapping, names stay as the schema writes them.
import protobuf from "protobufjs";
import { checkDepth, checkSize, Undecodable } from "../decoder.ts";
import * as values from "../values.ts";

type Message = Record<string, unknown>;
type Spell = (message: Message, type: protobuf.Type, depth: number) => string;

const soleField: Spell = (message, type, depth) => fieldJson(message, type.fieldsArray[0]!, depth) ?? "null";

const WRAPPED = ["Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes"];

/** Messages that stand for one value. */
const WELL_KNOWN = new Map<string, Spell>([
  ...WRAPPED.map((name): [string, Spell] => [`.google.protobuf.${name}Value`, soleField]),
  [".google.protobuf.Struct", soleField],
  [".google.protobuf.ListValue", soleField],
  [
    ".google.protobuf.Value",
    (message, type, depth) => {
      const kind = type.fieldsArray.find(({ name }) => Object.hasOwn(message, name));
      return (kind && fieldJson(message, kind, depth)) ?? "null";
    },
  ],
  [".google.protobuf.Timestamp", (message) => values.instantJson(nanosOf(message))],
  [".google.protobuf.Duration", (message) => `${nanosOf(message)}e-9`],
  [".google.type.Decimal", soleField],
  [
    ".google.type.Date",
    ({ year, month, day }) => {
      const padded = (part: unknown, digits: number): string => String(part).padStart(digits, "0");
      return `"${padded(year, 4)}-${padded(month, 2)}-${padded(day, 2)}"`;
    },
  ],
  [".confluent.type.Decimal", ({ value, scale }) => values.decimalJson(bufferOf(value), Number(scale))],
]);

export function messageJson(message: Message, type: protobuf.Type, depth = 0): string {
  checkDepth(depth);
  refuseMismatch(message, type);
  const spell = WELL_KNOWN.get(type.fullName);
  if (spell) return spell(message, type, depth);
  let json = "";
  for (const field of type.fieldsArray) {
    const value = fieldJson(message, field, depth + 1);
    if (value !== undefined) checkSize((json += `${json && ","}"${field.name}":${value}`));
  }
  return `{${json}}`;
}

/** The library takes a field of the wrong type for an unknown one. Read as its default, all its values would be one key. */
function refuseMismatch({ $unknowns = [] }: Message, type: protobuf.Type): void {
  for (const unknown of $unknowns as Uint8Array[]) {
    const field = type.fieldsById[protobuf.Reader.create(unknown).uint32() >>> 3];
    // A closed enum's new values are unknown too.
    if (field && !(field.resolvedType instanceof protobuf.Enum)) {
      throw new Undecodable(
        `its field ${field.id} is not the ${field.type} that ${field.fullName.slice(1)} is`,
      );
    }
  }
}

/** Undefined for a field that is unset. A plain proto3 field can't be: its default is simply never sent. */
function fieldJson(message: Message, field: protobuf.Field, depth: number): string | undefined {
  const { resolvedType: type } = field;
  const value = Object.hasOwn(message, field.name) ? message[field.name] : undefined;
  if (field.map) {
    const entry = ([key, each]: [string, unknown]): string =>
      `${JSON.stringify(key)}:${valueJson(each, field, depth + 1)}`;
    return `{${joined(Object.entries(value ?? {}), entry)}}`;
  }
  if (field.repeated) {
    const items = (value ?? []) as Message[];
    // A registry may spell a map as what it is on the wire: a list of entries.
    if (type instanceof protobuf.Type && type.options?.map_entry === true) {
      return `{${joined(items, (entry) => entryJson(entry, type, depth + 1))}}`;
    }
    return `[${joined(items, (item) => valueJson(item, field, depth + 1))}]`;
  }
  if (value !== undefined) return valueJson(value, field, depth);
  if (field.hasPresence || type instanceof protobuf.Type) return undefined;
  return valueJson(field.typeDefault, field, depth);
}

function entryJson(entry: Message, { fieldsArray: [, value] }: protobuf.Type, depth: number): string {
  return `${JSON.stringify(String(entry.key))}:${fieldJson(entry, value!, depth) ?? "null"}`;
}

function valueJson(value: unknown, { type, resolvedType }: protobuf.Field, depth: number): string {
  if (resolvedType instanceof protobuf.Type) return messageJson(value as Message, resolvedType, depth);
  if (resolvedType) {
    if (resolvedType.fullName === ".google.protobuf.NullValue") return "null";
    return JSON.stringify(resolvedType.valuesById[Number(value)] ?? value);
  }
  switch (type) {
    case "string":
      return JSON.stringify(value);
    case "bytes":
      return values.bytesJson(bufferOf(value));
    case "float":
      return values.floatJson(Number(value));
    case "double":
      return values.doubleJson(Number(value));
    default:
      return String(value);
  }
}

function joined<Item>(items: readonly Item[], spell: (item: Item) => string): string {
  let json = "";
  for (const item of items) checkSize((json += (json && ",") + spell(item)));
  return json;
}

/** The default of bytes is an empty array. */
function bufferOf(value: unknown): Buffer {
  return Buffer.isBuffer(value) ? value : Buffer.alloc(0);
}

function nanosOf({ seconds, nanos }: Message): bigint {
  return BigInt(String(seconds)) * values.NANOS_PER_SECOND + BigInt(String(nanos));
}
