// Many Redis clients that cost almost nothing. Requests are encoded beforehand, and replies are read into one buffer.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";

export const CLIENTS = 50;
const NEWLINE = 10;

/** Pipelines of commands that each reply with one line. */
export interface Load {
  readonly depth: number;
  readonly pipelines: readonly Buffer[];
}

export function loadOf(commands: number, depth: number, wordsOf: (index: number) => string[]): Load {
  const pipelines = Array.from({ length: Math.ceil(commands / depth) }, (_, pipeline) => {
    let text = "";
    for (let index = pipeline * depth; index < (pipeline + 1) * depth; index++) {
      const words = wordsOf(index);
      text += `*${words.length}\r\n`;
      for (const word of words) text += `$${word.length}\r\n${word}\r\n`;
    }
    return Buffer.from(text, "latin1");
  });
  return { depth, pipelines };
}

/** Each client sends its next pipeline once its last is answered. Gives the commands a second, and their integers. */
export async function send(port: number, { depth, pipelines }: Load) {
  const buffer = Buffer.alloc(65_536);
  const texts = pipelines.map(() => "");
  let next = 0;

  async function openClient(): Promise<() => Promise<void>> {
    let [current, linesLeft] = [0, 0];
    function sendNext(): void {
      [current, linesLeft] = [next++, depth];
      if (current < pipelines.length) socket.write(pipelines[current]);
      else socket.destroy();
    }
    function callback(length: number): boolean {
      texts[current] += buffer.toString("latin1", 0, length);
      for (let at = 0; at < length; at++) if (buffer[at] === NEWLINE) linesLeft--;
      if (linesLeft === 0) sendNext();
      return true;
    }
    const socket = connect({ port, host: "127.0.0.1", noDelay: true, onread: { buffer, callback } });
    await once(socket, "connect");
    return async () => void (sendNext(), await once(socket, "close"));
  }

  const clients = await Promise.all(Array.from({ length: CLIENTS }, openClient));
  const startedAt = performance.now();
  await Promise.all(clients.map((run) => run()));
  const rate = (1000 * depth * pipelines.length) / (performance.now() - startedAt);

  const integers = new Float64Array(depth * pipelines.length);
  for (const [pipeline, text] of texts.entries()) {
    assert.match(text, /^(:\d+\r\n)+$/);
    const lines = text.split("\n", depth);
    assert.equal(lines.length, depth);
    lines.forEach((line, at) => (integers[pipeline * depth + at] = parseInt(line.slice(1))));
  }
  return { rate, integers };
}
