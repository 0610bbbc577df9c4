// A client's bytes in, its requests out. A request is a list of words, in either of two forms:
//
//   *2 CRLF  $7 CRLF PFCOUNT CRLF  $1 CRLF k CRLF      as libraries send it
//   PFCOUNT k CRLF                                     inline, as people type it
import { ProtocolError } from "./errors.ts";
import { splitInline } from "./inline.ts";
import { REDIS_LIMITS } from "./limits.ts";

const [CR, LF, STAR, DOLLAR, ZERO] = Buffer.from("\r\n*$0");

/** The command's name comes first. */
export type Request = readonly [Buffer, ...Buffer[]];

/** Looks at each byte once, however they are split, and allocates nothing for a length that is only claimed. */
export class RequestParser {
  /** Words are views of it, so bytes in it are never overwritten. */
  #buffer: Buffer = Buffer.alloc(0);
  /** The unread bytes are [at, end). */
  #at = 0;
  #end = 0;
  /** How many of them are known to hold no line's end. */
  #scanned = 0;
  // Of the request under way.
  #words: Buffer[] = [];
  #wordsLeft = 0;
  #bytesLeft = 0;
  /** Of the word whose header has been read. */
  #length: number | undefined;

  push(chunk: Buffer): void {
    const unread = this.#end - this.#at;
    if (unread === 0) {
      [this.#buffer, this.#at, this.#end] = [chunk, 0, chunk.length];
      return;
    }
    if (this.#end + chunk.length > this.#buffer.length) {
      // Doubling keeps the copies of a trickle linear.
      const grown = Buffer.allocUnsafe(2 * unread + chunk.length);
      this.#buffer.copy(grown, 0, this.#at, this.#end);
      [this.#buffer, this.#at, this.#end] = [grown, 0, unread];
    }
    this.#end += chunk.copy(this.#buffer, this.#end);
  }

  /** Nothing until more has been pushed. Once it has thrown, the parser is of no use. */
  next(): Request | undefined {
    while (this.#wordsLeft === 0) {
      const start = this.#at;
      const end = this.#takeLine();
      if (end === undefined) return undefined;
      if (this.#buffer[start] === STAR) {
        this.#beginRequest(start + 1, end);
      } else {
        const [name, ...rest] = splitInline(this.#buffer.toString("latin1", start, end));
        if (name) return [name, ...rest];
      }
    }
    for (; this.#wordsLeft > 0; this.#wordsLeft--) {
      const word = this.#takeWord();
      if (!word) return undefined;
      this.#words.push(word);
    }
    const request = this.#words as [Buffer];
    this.#words = [];
    return request;
  }

  #beginRequest(start: number, end: number): void {
    const count = this.#numberIn(start, end);
    // Redis passes over a null array, as it does over an empty one.
    if (count === undefined && this.#buffer.toString("latin1", start, end) === "-1\r") return;
    if (count === undefined) throw new ProtocolError("invalid multibulk length");
    if (count > REDIS_LIMITS.words) {
      throw new ProtocolError(`invalid multibulk length: a command may have ${REDIS_LIMITS.words} words`);
    }
    this.#wordsLeft = count;
    this.#bytesLeft = REDIS_LIMITS.wordBytes;
  }

  #takeWord(): Buffer | undefined {
    this.#length ??= this.#takeLength();
    if (this.#length === undefined) return undefined;
    const [start, end] = [this.#at, this.#at + this.#length];
    if (end + 2 > this.#end) return undefined;
    if (this.#buffer[end] !== CR || this.#buffer[end + 1] !== LF) {
      throw new ProtocolError("a bulk string does not end where its length says");
    }
    this.#at = end + 2;
    this.#length = undefined;
    return this.#buffer.subarray(start, end);
  }

  #takeLength(): number | undefined {
    const start = this.#at;
    const end = this.#takeLine();
    if (end === undefined) return undefined;
    if (this.#buffer[start] !== DOLLAR) {
      throw new ProtocolError(`expected '$', got '${this.#buffer.toString("latin1", start, start + 1)}'`);
    }
    const length = this.#numberIn(start + 1, end);
    if (length === undefined) throw new ProtocolError("invalid bulk length");
    this.#bytesLeft -= length;
    if (this.#bytesLeft >= 0) return length;
    throw new ProtocolError(`invalid bulk length: a command may have ${REDIS_LIMITS.wordBytes} bytes`);
  }

  /** Moves past a whole line, and returns where its LF is. */
  #takeLine(): number | undefined {
    const stop = Math.min(this.#end, this.#at + REDIS_LIMITS.lineBytes);
    let at = this.#at + this.#scanned;
    while (at < stop && this.#buffer[at] !== LF) at++;
    if (at < stop) {
      this.#at = at + 1;
      this.#scanned = 0;
      return at;
    }
    this.#scanned = at - this.#at;
    if (this.#scanned < REDIS_LIMITS.lineBytes) return undefined;
    throw new ProtocolError(`too big inline request: a line may have ${REDIS_LIMITS.lineBytes} bytes`);
  }

  /** Digits with no leading zero, and then a CR. */
  #numberIn(start: number, end: number): number | undefined {
    const buffer = this.#buffer;
    const digits = end - 1 - start;
    if (digits < 1 || buffer[end - 1] !== CR || (digits > 1 && buffer[start] === ZERO)) return undefined;
    let number = 0;
    for (let at = start; at < end - 1; at++) {
      const digit = buffer[at]! - ZERO!;
      if (digit < 0 || digit > 9) return undefined;
      number = 10 * number + digit;
    }
    return number;
  }
}
