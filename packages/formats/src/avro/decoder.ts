// Avro's binary encoding, straight to JSON. avsc understands the schema, but its readers are not used: they believe
// any array length, and turn broken UTF-8 into U+FFFD.
import type { Type, types } from "avsc";
import { Cursor } from "../cursor.ts";
import { checkDepth, checkSize, type Decoder, Undecodable } from "../decoder.ts";
import * as values from "../values.ts";
import type { AvroSchema, Logical } from "./schema.ts";

/** An item takes a byte at least, unless it is a null or an empty record. A value may have this many of those. */
const EMPTY_ITEMS_MAX = 1024;
const UUID_BYTES = 16;
const TIMESTAMP = /^(local-)?timestamp-(millis|micros|nanos)$/;
const NANOS_PER: Record<string, bigint> = { millis: values.NANOS_PER_MS, micros: 1000n, nanos: 1n };

class Input extends Cursor {
  itemsLeft = this.left + EMPTY_ITEMS_MAX;
}

type Read = (input: Input, depth: number) => string;

export function avroDecoder({ type, logical }: AvroSchema): Decoder {
  const read = new Compiler(logical).readerOf(type);
  return (bytes) => {
    const input = new Input(bytes);
    const json = read(input, 0);
    if (input.left > 0) throw new Undecodable("bytes are left over");
    return json;
  };
}

class Compiler {
  readonly #logical: AvroSchema["logical"];
  readonly #records = new Map<Type, Read>();

  constructor(logical: AvroSchema["logical"]) {
    this.#logical = logical;
  }

  readerOf(type: Type): Read {
    const logical = this.#logical.get(type) ?? {};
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
        const branches = (type as types.WrappedUnionType).types.map((branch) => this.readerOf(branch));
        return (input, depth) => chosen(branches, input.int(), "a union")(input, depth);
      }
      case "array": {
        const item = this.readerOf((type as types.ArrayType).itemsType);
        return (input, depth) => `[${readItems(input, depth, item)}]`;
      }
      case "map": {
        const value = this.readerOf((type as types.MapType).valuesType as Type);
        const entry: Read = (input, depth) => `${readString(input)}:${value(input, depth)}`;
        return (input, depth) => `{${readItems(input, depth, entry)}}`;
      }
      default:
        return this.#records.get(type) ?? this.#recordReader(type as types.RecordType);
    }
  }

  #recordReader(type: types.RecordType): Read {
    const fields: { prefix: string; read: Read }[] = [];
    const reader: Read = (input, depth) => {
      checkDepth(depth);
      let json = "{";
      for (const { prefix, read } of fields) checkSize((json += prefix + read(input, depth + 1)));
      return `${json}}`;
    };
    // Before its fields, which may refer to it.
    this.#records.set(type, reader);
    for (const field of type.fields) {
      const prefix = `${fields.length > 0 ? "," : ""}${JSON.stringify(field.name)}:`;
      fields.push({ prefix, read: this.readerOf(field.type) });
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
  const spell = logicalType === "uuid" && size === UUID_BYTES ? values.uuidJson : values.bytesJson;
  return (input) => spell(take(input));
}

/** Items come in counted blocks, up to an empty one. A negative count has the block's size after it. */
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
