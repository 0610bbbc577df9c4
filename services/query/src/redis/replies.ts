import { RedisError } from "./errors.ts";

export type Protocol = 2 | 3;

/** Text that is already encoded, and is the same in both protocols. */
export class Frame {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** A number is an integer, and a string is a bulk string. */
export type Reply =
  number | boolean | null | string | Uint8Array | Frame | RedisError | Reply[] | Map<Reply, Reply>;

export function simple(text: string): Frame {
  return new Frame(`+${text}\r\n`);
}

/** Starts an array whose elements are the next `length` replies. */
export function arrayHeader(length: number): Frame {
  return new Frame(`*${length}\r\n`);
}

export const OK = simple("OK");

/** Tells a client to drop all that it has cached. Only RESP3 has such pushes. */
export const INVALIDATE_ALL = ">2\r\n$10\r\ninvalidate\r\n_\r\n";

/** Encodes to a latin1 string (one character per byte), since strings join far faster than small buffers. */
export function encodeReply(reply: Reply, protocol: Protocol): string {
  // Nearly all replies of a long pipeline are one of these constants.
  if (reply === 0 || (reply === false && protocol === 2)) return ":0\r\n";
  if (reply === 1 || (reply === true && protocol === 2)) return ":1\r\n";
  if (typeof reply === "boolean") return reply ? "#t\r\n" : "#f\r\n";
  if (typeof reply === "number") return `:${BigInt(reply)}\r\n`;
  if (reply === null) return protocol === 3 ? "_\r\n" : "$-1\r\n";
  if (reply instanceof Frame) return reply.text;
  // Some messages quote the client's input, in which a line break would forge a reply.
  if (reply instanceof RedisError) return `-${bytesOf(reply.message).replace(/[\r\n]/g, " ")}\r\n`;
  if (typeof reply === "string" || reply instanceof Uint8Array) {
    const bytes = bytesOf(reply);
    return `$${bytes.length}\r\n${bytes}\r\n`;
  }
  const elements = Array.isArray(reply) ? reply : [...reply].flat();
  const header = Array.isArray(reply) || protocol === 2 ? `*${elements.length}` : `%${reply.size}`;
  return `${header}\r\n${elements.map((element) => encodeReply(element, protocol)).join("")}`;
}

function bytesOf(value: string | Uint8Array): string {
  return Buffer.from(value).toString("latin1");
}
