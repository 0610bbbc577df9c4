// Clients that cost almost nothing, so that the measured time is the server's. Requests are encoded beforehand, and a
// reply is only scanned for its end.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";

const NEWLINE = 10;

/** Sends its request, and resolves with the reply's text. */
export type Call = () => Promise<() => string>;

async function open(port: number) {
  const socket = connect(port, "127.0.0.1").setNoDelay();
  await once(socket, "connect");
  const exchange = (request: Buffer, isLast: (chunk: Buffer) => boolean) =>
    new Promise<() => string>((resolve, reject) => {
      const chunks: Buffer[] = [];
      socket.removeAllListeners("data").removeAllListeners("error").on("error", reject);
      socket.on("data", (chunk) => {
        chunks.push(chunk);
        if (isLast(chunk)) resolve(() => Buffer.concat(chunks).toString());
      });
      socket.write(request);
    });
  return { exchange, close: () => socket.destroy() };
}

export async function redisCaller(port: number) {
  const { exchange, close } = await open(port);
  return {
    close,
    /** Encodes the commands as one pipeline, whose replies have `lines` lines in all. */
    prepare(commands: string[][], lines = commands.length): Call {
      const bulk = (word: string) => `$${word.length}\r\n${word}\r\n`;
      const request = Buffer.from(
        commands.map((words) => `*${words.length}\r\n${words.map(bulk).join("")}`).join(""),
      );
      return () => {
        let linesLeft = lines;
        return exchange(request, (chunk) => {
          for (let at = 0; at < chunk.length; at++) if (chunk[at] === NEWLINE) linesLeft--;
          return linesLeft === 0;
        });
      };
    },
  };
}

export function integersOf(reply: string): number[] {
  assert.doesNotMatch(reply, /^-/m);
  return Array.from(reply.matchAll(/^:(\d+)/gm), ([, digits]) => Number(digits));
}

export async function httpCaller(url: string) {
  const { host, port } = new URL(url);
  const { exchange, close } = await open(Number(port));
  return {
    close,
    prepare(path: string, json = ""): Call {
      const type = json && `content-type: application/json\r\ncontent-length: ${json.length}\r\n`;
      const request = Buffer.from(
        `${json ? "POST" : "GET"} ${path} HTTP/1.1\r\nhost: ${host}\r\n${type}\r\n${json}`,
      );
      return () => {
        let bytesLeft: number | undefined;
        return exchange(request, (chunk) => {
          if (bytesLeft === undefined) {
            const head = chunk.toString("latin1", 0, chunk.indexOf("\r\n\r\n") + 4);
            bytesLeft = head.length + Number(/content-length: (\d+)/.exec(head)![1]);
          }
          return (bytesLeft -= chunk.length) === 0;
        });
      };
    },
  };
}

export function jsonOf(reply: string) {
  assert.match(reply, /^HTTP\/1.1 200/);
  return JSON.parse(reply.slice(reply.indexOf("\r\n\r\n")));
}
