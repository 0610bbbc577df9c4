import protobuf from "protobufjs/minimal.js";

/** Covers the tags and lengths of a message with few fields, and what the writer reserves ahead. */
const FRAMING_BYTES = 64;

/**
 * Encodes a large message in one allocation, given about how much its fields hold. By itself the writer doubles its
 * buffer as it goes and then copies the result, which leaves three times the message as garbage.
 */
export function encodeLarge<Message>(
  type: { encode(message: Message, writer: protobuf.Writer): protobuf.Writer },
  message: NoInfer<Message>,
  contentBytes: number,
): Uint8Array {
  const writer = protobuf.Writer.create();
  writer.buf = Buffer.allocUnsafe(contentBytes + FRAMING_BYTES);
  return type.encode(message, writer).finish(true);
}
