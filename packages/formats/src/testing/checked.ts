// Decoders that read each value twice, with the kernel and with a slow oracle that writes JSON, and fail if they differ.
import assert from "node:assert";
import { inspectRecord } from "@sketchd/fold";
import type protobuf from "protobufjs";
import { field } from "../../../fold/src/testing/definitions.ts";
import { plainDecimal } from "../../../fold/src/testing/oracle.ts";
import { batchOf } from "../../../fold/src/testing/records.ts";
import { listing, Rig } from "../../../fold/src/testing/rig.ts";
import { compileAvro } from "../avro/compile.ts";
import type { AvroType } from "../avro/schema.ts";
import { compileIndexed, compileMessage } from "../protobuf/compile.ts";
import * as avro from "./avro-oracle.ts";
import { type Decoder, Undecodable } from "./decoder.ts";
import * as proto from "./protobuf-oracle.ts";

export const avroDecoder = (schema: AvroType) => checked(compileAvro(schema), avro.avroDecoder(schema), true);
export const plainDecoder = (type: protobuf.Type) =>
  checked(compileMessage(type), proto.plainDecoder(type), false);
export const indexedDecoder = (types: protobuf.Type[]) =>
  checked(compileIndexed(types), proto.indexedDecoder(types), true);

/** Returns the oracle's JSON, or throws the kernel's reason. */
function checked(schema: Uint8Array, oracle: Decoder, isFramed: boolean): Decoder {
  const schemas = isFramed ? new Map([[1, schema]]) : schema;
  const skipping = new Rig(listing({ key: [field("no such field")] }));
  return (bytes) => {
    const value = isFramed ? Buffer.concat([Buffer.of(0, 0, 0, 0, 1), bytes]) : bytes;
    const [found, again] = [0x01, 0xbf].map((fill) => {
      const around = Buffer.alloc(40, fill);
      const headers: [Buffer, Buffer][] = fill === 1 ? [] : [[around, around]];
      const batch = batchOf([{ key: around, value, headers: headers as never }], { schemas });
      return inspectRecord({ ...batch });
    });
    const hex = bytes.toString("hex", 0, 200);
    assert.deepEqual(again, found, `the bytes around ${hex} matter`);
    const [skipped] = skipping.batch(batchOf([{ value }], { schemas })).rejects.splice(0);
    if (!found!.reason?.includes("written out"))
      assert.equal(skipped?.[1].match(/.*can't be read.*/)?.[0], found!.reason, `skipping ${hex} differs`);
    if (found!.reason !== undefined) {
      assert.throws(() => oracle(bytes), Undecodable, `only the kernel refuses ${hex}: ${found!.reason}`);
      throw new Undecodable(found!.reason);
    }
    let json: string;
    try {
      json = oracle(bytes);
    } catch (cause) {
      throw new Error(`only the oracle refuses ${hex}`, { cause });
    }
    assert.deepEqual(found!.event, asSeen(json));
    return json;
  };
}

/** JSON as `inspectRecord` shows it. */
export function asSeen(json: string): unknown {
  const quoted = json.replace(/"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/gs, (token) =>
    token[0] === '"' ? token : JSON.stringify(plainDecimal(token) ?? {}),
  );
  return JSON.parse(quoted, function (this: unknown, _name, value: unknown) {
    if (value === null) return undefined;
    if (typeof value !== "object") return String(value);
    if (Array.isArray(this)) return {};
    return Array.isArray(value) ? value.filter((each) => each !== undefined) : value;
  });
}
