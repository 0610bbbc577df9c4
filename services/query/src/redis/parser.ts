// Parses a client's bytes into requests. A request is a list of words, in either of two forms:
//
//   *2 CRLF  $7 CRLF PFCOUNT CRLF  $1 CRLF k CRLF      as libraries send it
//   PFCOUNT k CRLF                                     inline, as people type it
import { ProtocolError } from "./errors.ts";
import { splitInline } from "./inline.ts";
import { REDIS_LIMITS } from "./limits.ts";
import type { Word } from "./words.ts";

const [CR, LF, STAR, DOLLAR, ZERO] = Buffer.from("\r\n*$0");
const NO_BYTES = Buffer.alloc(0);
const NO_WORDS: Word[] = [];
/** Room is made at once for up to this many words, since a list that grows from nothing takes several times as much. */
const WORDS_AHEAD_MAX = 16;

/** The command's name comes first. */
export type Request = readonly [Word, ...Word[]];

/** Reads each byte once, however the input is split, and never allocates for a length that a client merely claims. */
export class RequestParser {
  #buffer: Buffer = NO_BYTES;
  /** The unread bytes are [at, end). */
  #at = 0;
  #end = 0;
  /** How many of the unread bytes are known to contain no LF. */
  #scanned = 0;
  /** The buffer's bytes from `textStart` on. Words are cut from it, since decoding each would take far longer. */
  #text = "";
  #textStart = 0;
  // The state of the request that is being parsed.
  #words = NO_WORDS;
  #wordCount = 0;
  #wordsLeft = 0;
  #bytesLeft = 0;
  /** The length of the current word, once its header has been read. */
  #length: number | undefined;

  /** The memory of the request that has partly arrived. */
  get heldBytes(): number {
    const wordBytes =
      this.#wordsLeft > 0 ? REDIS_LIMITS.wordBytes - this.#bytesLeft - (this.#length ?? 0) : 0;
    return wordBytes + this.#wordCount * REDIS_LIMITS.heldWordBytes + this.#end - this.#at;
  }

  push(chunk: Buffer): void {
    this.#forgetText();
    const unread = this.#end - this.#at;
    if (unread === 0) {
      [this.#buffer, this.#at, this.#end] = [chunk, 0, chunk.length];
      return;
    }
    if (this.#end + chunk.length > this.#buffer.length) {
      // Doubling keeps the total copying linear when input arrives in small chunks.
      const wordEnd = this.#length === undefined ? Infinity : this.#length + 2;
      const grown = Buffer.allocUnsafe(Math.min(2 * unread, Math.max(wordEnd, unread)) + chunk.length);
      this.#buffer.copy(grown, 0, this.#at, this.#end);
      [this.#buffer, this.#at, this.#end] = [grown, 0, unread];
    }
    this.#end += chunk.copy(this.#buffer, this.#end);
  }

  /** Returns the next request, or undefined until more is pushed. The parser is unusable after it has thrown. */
  next(): Request | undefined {
    while (this.#wordsLeft === 0) {
      const start = this.#at;
      const end = this.#takeLine();
      if (end === undefined) return this.#letGo();
      if (this.#buffer[start] === STAR) {
        this.#beginRequest(start + 1, end);
      } else {
        const [name, ...rest] = splitInline(this.#buffer.toString("latin1", start, end));
        if (name !== undefined) return [name, ...rest];
      }
    }
    for (; this.#wordsLeft > 0; this.#wordsLeft--) {
      const word = this.#takeWord();
      if (word === undefined) return undefined;
      this.#words[this.#wordCount++] = word;
    }
    const request = this.#words as [Word];
    this.#words = NO_WORDS;
    this.#wordCount = 0;
    return request;
  }

  /** An idle connection must not keep the buffer of its last request, which may be large. */
  #letGo(): undefined {
    this.#forgetText();
    if (this.#at === 0) return;
    const unread =
      this.#at === this.#end ? NO_BYTES : Buffer.from(this.#buffer.subarray(this.#at, this.#end));
    [this.#buffer, this.#at, this.#end] = [unread, 0, unread.length];
  }

  #forgetText(): void {
    this.#text = "";
    this.#textStart = 0;
  }

  #beginRequest(start: number, end: number): void {
    const count = this.#numberIn(start, end);
    // Redis skips a null array, as it does an empty one.
    if (count === undefined && this.#buffer.toString("latin1", start, end) === "-1\r") return;
    if (count === undefined) throw new ProtocolError("invalid multibulk length");
    if (count > REDIS_LIMITS.words) {
      throw new ProtocolError(`invalid multibulk length: a command may have ${REDIS_LIMITS.words} words`);
    }
    this.#words = new Array<Word>(Math.min(count, WORDS_AHEAD_MAX));
    this.#wordsLeft = count;
    this.#bytesLeft = REDIS_LIMITS.wordBytes;
  }

  #takeWord(): Word | undefined {
    this.#length ??= this.#takeLength();
    if (this.#length === undefined) return undefined;
    const start = this.#at;
    const end = start + this.#length;
    if (end + 2 > this.#end) return undefined;
    if (this.#buffer[end] !== CR || this.#buffer[end + 1] !== LF) {
      throw new ProtocolError("a bulk string does not end where its length says");
    }
    this.#at = end + 2;
    this.#length = undefined;
    if (end > this.#textStart + this.#text.length) {
      this.#text = this.#buffer.toString("latin1", start, this.#end);
      this.#textStart = start;
    }
    return this.#text.slice(start - this.#textStart, end - this.#textStart);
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

  /** Consumes a whole line, and returns the index of its LF. */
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

  /** Parses digits that have no leading zero and are followed by a CR. */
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
