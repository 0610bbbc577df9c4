import type protobuf from "protobufjs";
import { Cursor } from "../cursor.ts";
import { type Decoder, Undecodable } from "../decoder.ts";
import { messageJson } from "./json.ts";
import { exactReader } from "./reader.ts";
import { messagesIn } from "./schema.ts";

/** For values that are one message and nothing else. */
export function plainDecoder(type: protobuf.Type): Decoder {
  return (bytes) => {
    // No message starts with a zero, since no field has that number.
    if (bytes[0] === 0)
      throw new Undecodable("it seems to be in Schema Registry framing, which needs registry");
    return decode(type, bytes);
  };
}

/** For values that first say which of a file's messages they are: a count, and an index for each level of nesting. */
export function indexedDecoder(messages: readonly protobuf.Type[]): Decoder {
  return (bytes) => {
    const cursor = new Cursor(bytes);
    const levels = cursor.int();
    // A lone zero is short for the first message.
    let type = levels < 0 ? undefined : messages[levels === 0 ? 0 : cursor.int()];
    for (let level = 1; type && level < levels; level++) type = messagesIn(type)[cursor.int()];
    if (!type) throw new Undecodable("its indexes name no message");
    return decode(type, cursor.take(cursor.left));
  };
}

function decode(type: protobuf.Type, bytes: Buffer): string {
  let message;
  try {
    message = type.decode(Object.assign(exactReader(bytes), { discardUnknown: false }));
  } catch (cause) {
    if (cause instanceof Undecodable) throw cause;
    // The library's own words may quote the bytes.
    const isDeep = cause instanceof Error && cause.message.includes("depth");
    throw new Undecodable(isDeep ? "it nests too deeply" : `it is no ${type.fullName.slice(1)}`, { cause });
  }
  return messageJson(message, type);
}
