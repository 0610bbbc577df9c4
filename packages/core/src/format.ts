import { messageOf, SketchdError } from "./errors.ts";

/** The format version that is written into every stored or exchanged message. Release 0.1.0 wrote format 1. */
export const FORMAT_VERSION = 2;

interface Decoder<Message> {
  decode(bytes: Uint8Array): Message;
}

/** Decodes a message, and refuses one that is damaged or of a newer version. `what` names it in the error. */
export function decodeVersioned<Message extends { version: number }>(
  decoder: Decoder<Message>,
  bytes: Uint8Array,
  what: string,
): Message {
  let message: Message;
  try {
    message = decoder.decode(bytes);
  } catch (cause) {
    throw new SketchdError("unreadable", `${what} is damaged: ${messageOf(cause)}`, { cause });
  }
  if (message.version > FORMAT_VERSION) {
    const problem = `${what} has format version ${message.version}, and this release reads ${FORMAT_VERSION}`;
    throw new SketchdError("unreadable", `${problem}; upgrade sketchd`);
  }
  if (message.version === 0) throw new SketchdError("unreadable", `${what} was not written by sketchd`);
  return message;
}

/** Encodes a message as the metadata of an offset commit, which must be text. */
export function toMetadata(encoded: Uint8Array): string {
  return Buffer.from(encoded).toString("base64");
}

export function fromMetadata<Message extends { version: number }>(
  decoder: Decoder<Message>,
  metadata: string,
  what: string,
): Message {
  return decodeVersioned(decoder, Buffer.from(metadata, "base64"), what);
}
