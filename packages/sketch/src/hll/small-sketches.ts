// Many small sketches in one array. As objects they would take several times the memory, and allocating and collecting
// them would cost more than all their unions.
//
//   spans    [ start | count | room ][ start | count | room ] ...    three numbers for each sketch
//   tokens   [ a a a . ][ b b ][ garbage ][ c c c c c . . . ]        in any order, and with repeats
//
// A sketch that fills its room drops its repeats, or else moves to the end, with twice the room.
import { discard } from "../discard.ts";
import { SketchError } from "../errors.ts";
import { sortDistinct, sortingSpace } from "../kernel.ts";
import { readHll, writeDense, writeSparse } from "./encoding.ts";
import { addTokens } from "./registers.ts";
import { PRECISION_MIN, type Tokens, tokensMax } from "./tokens.ts";

const [START, COUNT, ROOM, SPAN_WORDS] = [0, 1, 2, 3];
/** So a sketch here is sparse at every precision. */
const TOKENS_MAX = tokensMax(PRECISION_MIN);
/** Fewer tokens than this take less time to move than to sort. */
const SORTED_MIN = 48;
const NO_WORDS = new Int32Array();

/** HLL sketches of one precision, numbered from 0. */
export class SmallSketches {
  #precision: number | undefined;
  #spans: Int32Array = NO_WORDS;
  #tokens: Tokens = NO_WORDS;
  #tokensEnd = 0;

  get byteLength(): number {
    return this.#spans.byteLength + this.#tokens.byteLength;
  }

  /** Validates the sketch in [start, end) of `bytes`, and adds its keys. If they don't fit, it adds none and returns false. */
  union(sketch: number, bytes: Uint8Array, start: number, end: number): boolean {
    const { precision, tokens, count, imported } = readHll(bytes, start, end);
    if (precision !== (this.#precision ??= precision)) {
      const problem = `a sketch of precision ${precision} can't join those of precision ${this.#precision}`;
      throw new SketchError("incompatible", problem);
    }
    if (count === 0 || imported) return false;
    const span = sketch * SPAN_WORDS;
    const spans = (this.#spans = withRoom(this.#spans, span + SPAN_WORDS));
    if (spans[span + COUNT]! + count > spans[span + ROOM]! && !this.#makeRoom(span, count)) return false;
    copy(tokens, 0, count, this.#tokens, spans[span + START]! + spans[span + COUNT]!);
    spans[span + COUNT]! += count;
    return true;
  }

  /** The bytes that an Hll of the sketch's keys has, or undefined if it has no key. */
  encode(sketch: number): Uint8Array | undefined {
    const span = sketch * SPAN_WORDS;
    const count = this.#spans[span + COUNT];
    if (!count) return undefined;
    const space = sortingSpace(count);
    copy(this.#tokens, this.#spans[span + START]!, count, space, 0);
    return writeSparse(this.#precision!, space, sortDistinct(count));
  }

  /** Like `encode`, for the keys of all the sketches. */
  encodeUnion(): Uint8Array | undefined {
    if (this.#tokensEnd === 0) return undefined;
    const [spans, precision] = [this.#spans, this.#precision!];
    const sparseMax = tokensMax(precision);
    const space = sortingSpace(2 * sparseMax + TOKENS_MAX);
    let count = 0;
    for (let span = 0; span < spans.length; span += SPAN_WORDS) {
      copy(this.#tokens, spans[span + START]!, spans[span + COUNT]!, space, count);
      count += spans[span + COUNT]!;
      if (count > 2 * sparseMax && (count = sortDistinct(count)) > sparseMax) break;
    }
    count = sortDistinct(count);
    if (count <= sparseMax) return writeSparse(precision, space, count);

    const registers = new Uint8Array(1 << precision);
    for (let span = 0; span < spans.length; span += SPAN_WORDS) {
      copy(this.#tokens, spans[span + START]!, spans[span + COUNT]!, space, 0);
      addTokens(registers, precision, space, spans[span + COUNT]!);
    }
    return writeDense(precision, registers, false);
  }

  #makeRoom(span: number, more: number): boolean {
    const spans = this.#spans;
    const start = spans[span + START]!;
    let count = spans[span + COUNT]!;
    if (count >= SORTED_MIN) {
      const space = sortingSpace(count);
      copy(this.#tokens, start, count, space, 0);
      count = spans[span + COUNT] = sortDistinct(count);
      copy(space, 0, count, this.#tokens, start);
      // With little room left, the next few tokens would have it sorted again.
      if (count + more <= 0.75 * spans[span + ROOM]!) return true;
    }
    if (count + more > TOKENS_MAX || spans[span + ROOM] === TOKENS_MAX) return false;
    // Most sketches get their keys all at once.
    const room = count === 0 ? more : Math.min(2 * (count + more), TOKENS_MAX);
    this.#tokens = withRoom(this.#tokens, this.#tokensEnd + room);
    copy(this.#tokens, start, count, this.#tokens, this.#tokensEnd);
    spans[span + START] = this.#tokensEnd;
    spans[span + ROOM] = room;
    this.#tokensEnd += room;
    return true;
  }
}

/** For so few tokens, a loop is faster than the views that `set` needs. */
function copy(from: Tokens, start: number, count: number, to: Tokens, at: number): void {
  for (let index = 0; index < count; index++) to[at + index] = from[start + index]!;
}

/** Returns `words`, or a longer copy of them. Then the old array is freed. */
function withRoom(words: Int32Array, length: number): Int32Array {
  if (length <= words.length) return words;
  const longer = new Int32Array(Math.max(length, 2 * words.length));
  longer.set(words);
  if (words.byteLength > Buffer.poolSize) discard(words);
  return longer;
}
