import protobuf from "protobufjs/minimal.js";
import { damaged } from "./errors.ts";

interface Decoded {
  readonly $unknowns?: Uint8Array[];
}

/** Parses a message of sketch.proto. Its `bytes` fields are views of the input. */
export function readMessage<Message extends Decoded>(
  what: string,
  type: { decode(reader: protobuf.Reader): Message },
  bytes: Uint8Array,
): Message {
  let message: Message;
  try {
    const reader = new protobuf.Reader(bytes);
    reader.discardUnknown = false;
    message = type.decode(reader);
  } catch (cause) {
    throw damaged(what, "the bytes are cut short, or are not protobuf", { cause });
  }
  refuseUnknownFields(what, message);
  return message;
}

/** Protobuf normally skips unknown fields, and so one corrupted tag would turn a full sketch into an empty one. */
export function refuseUnknownFields(what: string, message: Decoded): void {
  if (message.$unknowns) throw damaged(what, "it has a field that this version doesn't know");
}
