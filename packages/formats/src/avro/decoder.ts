// Decodes Avro's binary encoding straight to JSON. avsc parses the schema, but its readers are not used, because they
// trust any array length, and turn invalid UTF-8 into U+FFFD.
import type { Type, types } from "avsc";
import { ByteReader } from "../decoding/byte-reader.ts";
import { checkDepth, checkSize, type Decoder, Undecodable } from "../decoding/decoder.ts";
import * as values from "../decoding/values.ts";
import type { AvroSchema, Logical } from "./schema.ts";

/** An item takes at least a byte, unless it is a null or an empty record. A value may have this many empty items. */
const EMPTY_ITEMS_MAX = 1024;
const UUID_BYTES = 16;
const TIMESTAMP = /^(local-)?timestamp-(millis|micros|nanos)$/;
const NANOS_PER: Record<string, bigint> = { millis: values.NANOS_PER_MS, micros: 1000n, nanos: 1n };

class Input extends ByteReader {
  itemsLeft = this.left + EMPTY_ITEMS_MAX;
}

type Read = (input: Input, depth: number) => string;

export function avroDecoder(schema: AvroSchema): Decoder {
  const read = compile(schema);
  return (bytes) => {
    const input = new Input(bytes);
    const json = read(input, 0);
    if (input.left > 0) throw new Undecodable("bytes are left over");
    return json;
  };
}

/** Compiles a schema into nested functions, each of which reads one value and returns its JSON. */
function compile(schema: AvroSchema): Read {
  const records = new Map<Type, Read>();
  return readerOf(schema.type);

  function readerOf(type: Type): Read {
    const logical = schema.logical.get(type) ?? {};
    switch (type.typeName) {
      case "null":
        return () => "null";
      case "boolean":
        return (input) => chosen(["false", "true"], input.byte(), "a boolean");
      case "int":
        if (logical.logicalType === "date") return (input) => values.dateJson(input.int());
        return (input) => String(input.int());
      case "long":
        return longReader(logical);
      case "float":
        return (input) => values.floatJson(input.take(4).readFloatLE());
      case "double":
        return (input) => values.doubleJson(input.take(8).readDoubleLE());
      case "string":
        return readString;
      case "bytes":
        return bytesReader(logical, undefined);
      case "fixed":
        return bytesReader(logical, (type as types.FixedType).size);
      case "enum": {
        const symbols = (type as types.EnumType).symbols.map((symbol) => JSON.stringify(symbol));
        return (input) => chosen(symbols, input.int(), "an enum");
      }
      case "union:wrapped": {
        const branches = (type as types.WrappedUnionType).types.map((branch) => readerOf(branch));
        return (input, depth) => chosen(branches, input.int(), "a union")(input, depth);
      }
      case "array": {
        const item = readerOf((type as types.ArrayType).itemsType);
        return (input, depth) => `[${readItems(input, depth, item)}]`;
      }
      case "map": {
        const value = readerOf((type as types.MapType).valuesType as Type);
        const entry: Read = (input, depth) => `${readString(input)}:${value(input, depth)}`;
        return (input, depth) => `{${readItems(input, depth, entry)}}`;
      }
      default:
        return records.get(type) ?? recordReader(type as types.RecordType);
    }
  }

  function recordReader(type: types.RecordType): Read {
    const fields: { prefix: string; read: Read }[] = [];
    const reader: Read = (input, depth) => {
      checkDepth(depth);
      let json = "{";
      for (const { prefix, read } of fields) checkSize((json += prefix + read(input, depth + 1)));
      return `${json}}`;
    };
    // Register the record before compiling its fields, which may refer to it.
    records.set(type, reader);
    for (const field of type.fields) {
      const prefix = `${fields.length > 0 ? "," : ""}${JSON.stringify(field.name)}:`;
      fields.push({ prefix, read: readerOf(field.type) });
    }
    return reader;
  }
}

function chosen<Choice>(choices: readonly Choice[], index: number, what: string): Choice {
  const choice = choices[index];
  if (choice === undefined) throw new Undecodable(`${what} is out of range`);
  return choice;
}

function readString(input: Input): string {
  return JSON.stringify(input.text(input.int()));
}

function longReader({ logicalType }: Logical): Read {
  const [, local, unit = ""] = TIMESTAMP.exec(String(logicalType)) ?? [];
  const nanos = NANOS_PER[unit];
  if (nanos === undefined) return (input) => String(input.long());
  return (input) => values.instantJson(BigInt(input.long()) * nanos, local ? "" : "Z");
}

function bytesReader({ logicalType, scale = 0 }: Logical, size: number | undefined): Read {
  const take = (input: Input): Buffer => input.take(size ?? input.int());
  if (logicalType === "decimal" && Number.isSafeInteger(scale)) {
    return (input) => values.decimalJson(take(input), Number(scale));
  }
  const writeJson = logicalType === "uuid" && size === UUID_BYTES ? values.uuidJson : values.bytesJson;
  return (input) => writeJson(take(input));
}

/** Items come in counted blocks, ending with an empty block. A negative count is followed by the block's size. */
function readItems(input: Input, depth: number, read: Read): string {
  checkDepth(depth);
  let json = "";
  for (let count = input.int(); count !== 0; count = input.int()) {
    if (count < 0) input.long();
    count = Math.abs(count);
    if ((input.itemsLeft -= count) < 0) throw new Undecodable("it claims more items than it has bytes");
    for (; count > 0; count--) checkSize((json += (json && ",") + read(input, depth + 1)));
  }
  return json;
}
