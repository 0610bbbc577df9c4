// Finds where the events of a JSON file begin and end. The kernel's scanner validates them later.
import { LIMITS } from "@sketchd/core";
import { type Chunks, type Lines, LineWriter, NEWLINE, TOO_LARGE } from "./lines.ts";

const [SPACE, QUOTE, COMMA, BACKSLASH] = [0x20, 0x22, 0x2c, 0x5c];
const [OPEN_BRACKET, CLOSE_BRACKET, OPEN_BRACE, CLOSE_BRACE] = [0x5b, 0x5d, 0x7b, 0x7d];
const BYTE_ORDER_MARK = [0xef, 0xbb, 0xbf];
/** Replaces a newline within a string. It is just as illegal there, so the event is still rejected. */
const NUL = 0;
/** The splitter gets this much at a time, because each event, however short, costs it a few objects. */
const STEP_BYTES = 32 * 1024;

/** Reads an array of events, or concatenated events. Each becomes one line, so line numbers count events. */
export async function* readJson(chunks: Chunks): AsyncGenerator<Lines> {
  const splitter = new Splitter();
  for await (const chunk of chunks) {
    for (let at = 0; at < chunk.length; at += STEP_BYTES)
      yield splitter.read(Buffer.from(chunk.subarray(at, at + STEP_BYTES)));
  }
  yield splitter.finish();
}

class Splitter {
  readonly #writer = new LineWriter();
  #inArray = false;
  /** The bytes of the current event so far. Undefined between events. */
  #parts: Buffer[] | undefined;
  #bytes = 0;
  #depth = 0;
  #inString = false;
  #escaped = false;

  /** Overwrites the newlines within events, in `chunk` itself. */
  read(chunk: Buffer): Lines {
    for (let at = 0; at < chunk.length;) {
      if (!this.#parts && !this.#begins(chunk[at]!)) {
        at++;
        continue;
      }
      const end = this.#findEnd(chunk, at);
      const part = chunk.subarray(at, end);
      if ((this.#bytes += part.length) <= LIMITS.eventBytes) this.#parts!.push(part);
      if (end !== undefined) this.#end();
      at = end ?? chunk.length;
    }
    return this.#writer.take();
  }

  finish(): Lines {
    if (this.#parts && this.#depth > 0)
      this.#writer.reject("a bracket or quote is not closed, so nothing from here on was read");
    else if (this.#parts) this.#end();
    else if (this.#inArray) this.#writer.reject("the array is not closed, so the file may be cut short");
    return this.#writer.take();
  }

  /** Handles a byte between events, and returns whether it starts an event. */
  #begins(byte: number): boolean {
    if (byte <= SPACE || byte === COMMA || BYTE_ORDER_MARK.includes(byte)) return false;
    if (byte === (this.#inArray ? CLOSE_BRACKET : OPEN_BRACKET)) {
      this.#inArray = !this.#inArray;
      return false;
    }
    [this.#parts, this.#bytes, this.#depth] = [[], 0, 0];
    return true;
  }

  #findEnd(chunk: Buffer, at: number): number | undefined {
    for (; at < chunk.length; at++) {
      const byte = chunk[at]!;
      if (this.#inString) {
        if (byte === NEWLINE) chunk[at] = NUL;
        this.#inString = this.#escaped || byte !== QUOTE;
        this.#escaped = !this.#escaped && byte === BACKSLASH;
      } else if (byte === QUOTE) {
        this.#inString = true;
      } else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) {
        this.#depth++;
      } else if (this.#depth === 0) {
        if (byte === COMMA || byte === NEWLINE || (byte === CLOSE_BRACKET && this.#inArray)) return at;
      } else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) {
        if (--this.#depth === 0) return at + 1;
      } else if (byte === NEWLINE) {
        chunk[at] = SPACE;
      }
    }
    return undefined;
  }

  #end(): void {
    if (this.#bytes > LIMITS.eventBytes) this.#writer.reject(TOO_LARGE);
    else this.#writer.write(Buffer.concat(this.#parts!));
    this.#parts = undefined;
  }
}
