import protobuf from "protobufjs";
import { Cursor } from "../cursor.ts";
import { Undecodable } from "../decoder.ts";

/** Two bytes can make an object, and a message is decoded whole before its size as JSON is known. */
const FIELDS_MAX = 1_000_000;

/**
 * protobufjs's reader, but with 64-bit integers as bigints. The library's own setting for them is global, and
 * sketchd's internal messages have it at plain numbers, which round.
 */
export function exactReader(bytes: Buffer): protobuf.Reader {
  return new ExactReader(bytes) as unknown as protobuf.Reader;
}

type Inherited = Pick<protobuf.Reader, "buf" | "pos" | "len" | "uint32">;
const Base = protobuf.BufferReader as unknown as new (bytes: Buffer) => Inherited & { tag(): number };

class ExactReader extends Base {
  #fields = 0;

  override tag(): number {
    if (++this.#fields > FIELDS_MAX) throw new Undecodable("it has too many fields");
    return super.tag();
  }

  /** The library checks UTF-8 only for proto3. */
  string(): string {
    const bytes = this.#take(this.uint32());
    return new Cursor(bytes).text(bytes.length);
  }

  stringVerify(): string {
    return this.string();
  }

  uint64(): bigint {
    let value = 0n;
    for (let shift = 0n; shift < 64n && this.pos < this.len; shift += 7n) {
      const byte = this.buf[this.pos++]!;
      value |= BigInt(byte & 0x7f) << shift;
      if (byte < 0x80 && value >> 64n === 0n) return value;
    }
    throw new Undecodable("an integer is cut short, or has more than 64 bits");
  }

  int64(): bigint {
    return BigInt.asIntN(64, this.uint64());
  }

  sint64(): bigint {
    const zigzag = this.uint64();
    return (zigzag >> 1n) ^ -(zigzag & 1n);
  }

  fixed64(): bigint {
    return this.#take(8).readBigUInt64LE();
  }

  sfixed64(): bigint {
    return this.#take(8).readBigInt64LE();
  }

  uint64s(list: bigint[]): void {
    this.#unpack(list, () => this.uint64());
  }

  int64s(list: bigint[]): void {
    this.#unpack(list, () => this.int64());
  }

  sint64s(list: bigint[]): void {
    this.#unpack(list, () => this.sint64());
  }

  fixed64s(list: bigint[]): void {
    this.#unpack(list, () => this.fixed64());
  }

  sfixed64s(list: bigint[]): void {
    this.#unpack(list, () => this.sfixed64());
  }

  #unpack(list: bigint[], read: () => bigint): void {
    const end = this.uint32() + this.pos;
    while (this.pos < end) {
      if (++this.#fields > FIELDS_MAX) throw new Undecodable("it has too many fields");
      list.push(read());
    }
    if (this.pos > end) throw new Undecodable("a packed integer is cut short");
  }

  #take(length: number): Buffer {
    if (length > this.len - this.pos) throw new Undecodable("a length runs past its end");
    return (this.buf as Buffer).subarray(this.pos, (this.pos += length));
  }
}
