// Redis clients for the suites that test the Redis port.
import { connect } from "node:net";
import { buffer } from "node:stream/consumers";
import { Redis } from "ioredis";
import type { Sketchd } from "../support/index.ts";

export const WITH_REDIS = ["--redis-port", "0"];

export function redisPortOf({ logs }: Sketchd): number {
  return logs.find(({ msg }) => msg === "listening")!.redisPort as number;
}

/** A client that never reconnects, and so never sends a write twice. */
export function connectOnce(server: Sketchd): Redis {
  return new Redis(redisPortOf(server), "127.0.0.1", { retryStrategy: () => null }).on("error", () => {});
}

/** Encodes a command in RESP. Each character of a word is one byte. */
export function frame(words: (string | number)[]): string {
  return `*${words.length}\r\n${words.map((word) => `$${`${word}`.length}\r\n${word}\r\n`).join("")}`;
}

/** Sends the bytes at once, and resolves with everything that the server sends until it closes the connection. */
export async function exchange(port: number, bytes: string): Promise<string> {
  const socket = connect(port, "127.0.0.1");
  socket.write(bytes, "latin1");
  return (await buffer(socket)).toString("latin1");
}

/**
 * Sends the commands as one pipeline, and returns one string for each reply. A bulk string is `$` and its bytes, and an
 * array's elements follow its header.
 */
export async function pipeline(port: number, commands: (string | (string | number)[])[]): Promise<string[]> {
  const requests = [...commands, "QUIT"].map((each) =>
    frame(typeof each === "string" ? each.split(" ") : each),
  );
  const bytes = await exchange(port, requests.join(""));
  const replies: string[] = [];
  for (let at = 0; at < bytes.length;) {
    const end = bytes.indexOf("\r\n", at);
    const line = bytes.slice(at, end);
    const length = line[0] === "$" ? Number(line.slice(1)) : -1;
    replies.push(length < 0 ? line : `$${bytes.slice(end + 2, end + 2 + length)}`);
    at = end + 2 + (length < 0 ? 0 : length + 2);
  }
  return replies.slice(0, -1);
}
