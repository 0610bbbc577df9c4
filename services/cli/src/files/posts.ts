// Cuts a file into the bodies of posts.
import { takeRows } from "@sketchd/fold";
import { type FileFormat, headerLinesOf, type Lines, NDJSON_TYPE } from "@sketchd/formats";

const NEWLINE = 0x0a;
/** Even with the largest possible event added, this stays under the server's limit for a request body. */
const POST_BYTES = 8 * 1024 * 1024;

/** Whole events from a file. */
interface Piece {
  readonly type: FileFormat;
  /** The header's lines, which a table's rows need, if a post starts with them. */
  readonly header?: readonly string[];
  readonly bytes: Buffer;
  readonly linesBefore: number;
  readonly reasons?: ReadonlyMap<number, string>;
}

export class Post {
  readonly #pieces: readonly Piece[];

  constructor(pieces: readonly Piece[]) {
    this.#pieces = pieces;
  }

  get body(): { type: FileFormat; text: Buffer } {
    const { type, header = [] } = this.#pieces[0]!;
    return {
      type,
      text: Buffer.concat([Buffer.from(header.join("")), ...this.#pieces.map(({ bytes }) => bytes)]),
    };
  }

  /** Converts an error in the post to one in the file. */
  inFile(error: { line: number; reason: string }): { line: number; reason: string } {
    const line = this.lineInFile(error.line);
    return { line, reason: this.#pieces.at(-1)!.reasons?.get(line) ?? error.reason };
  }

  lineInFile(line: number): number {
    const { linesBefore, header } = this.#pieces[0]!;
    return linesBefore + line - (header?.length ?? 0);
  }

  /** Undefined if the post can't be cut further. */
  halves(): Post[] | undefined {
    const pieces = this.#pieces.length > 1 ? this.#pieces : halvesOf(this.#pieces[0]!);
    const middle = pieces.length >> 1;
    return middle > 0 ? [new Post(pieces.slice(0, middle)), new Post(pieces.slice(middle))] : undefined;
  }
}

export async function* postsOf(file: AsyncIterable<Lines>): AsyncGenerator<Post> {
  let [pieces, bytes] = [[] as Piece[], 0];
  for await (const piece of piecesOf(file)) {
    pieces.push({ ...piece, bytes: Buffer.from(piece.bytes) });
    if ((bytes += piece.bytes.length) < POST_BYTES) continue;
    yield new Post(pieces);
    [pieces, bytes] = [[], 0];
  }
  if (bytes > 0) yield new Post(pieces);
}

async function* piecesOf(file: AsyncIterable<Lines>): AsyncGenerator<Piece> {
  let linesBefore = 0;
  for await (const lines of file) {
    if (!lines.rows) {
      yield { ...lines, type: NDJSON_TYPE, linesBefore };
      linesBefore += countLines(lines.bytes);
    }
    while (lines.rows?.hasRows) {
      const { table, line } = lines.rows;
      const type = table.separator === "\t" ? "text/tab-separated-values" : "text/csv";
      yield { type, header: headerLinesOf(table), linesBefore: line - 1, bytes: takeRows(lines.rows) };
    }
  }
}

/** A piece of a table stays whole. It is small, and has no arrays that could multiply. */
function halvesOf(piece: Piece): Piece[] {
  const { bytes, header, linesBefore } = piece;
  const cut = bytes.lastIndexOf(NEWLINE, (bytes.length >> 1) - 1) + 1 || bytes.indexOf(NEWLINE) + 1;
  if (header || cut === 0 || cut === bytes.length) return [piece];
  const first = bytes.subarray(0, cut);
  return [
    { ...piece, bytes: first },
    { ...piece, bytes: bytes.subarray(cut), linesBefore: linesBefore + countLines(first) },
  ];
}

function countLines(text: Buffer): number {
  let lines = 0;
  for (let at = 0; (at = text.indexOf(NEWLINE, at) + 1) > 0;) lines++;
  return lines;
}
