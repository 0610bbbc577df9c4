// A late event can push a row out of a step's `top`, and that is too common to read the topic back each time.
import { ENTRY_BYTES } from "./changes.ts";
import { readBack } from "./read-back.ts";
import type { OutputRow } from "./records.ts";
import type { Session } from "./session.ts";

/** A step's rows in the topic: what each says, by its group. */
type Rows = Map<string, string>;

/** Compares a step's answer with what was sent. Its results must be sent, since they are remembered as such. */
interface TopDiff {
  /** The rows of one page that are new, or say something else than before. */
  changedOf(rows: readonly OutputRow[]): OutputRow[];
  /** The groups that were sent, and were in no page. */
  finish(): string[];
}

const contentOf = (count: number, complete: boolean): string => `${count} ${complete}`;
const bytesOf = (group: string): number => 2 * ENTRY_BYTES + group.length;

/** The rows that the topic holds of a run of steps. */
export class SentTops {
  readonly #session: Session;
  readonly #steps = new Map<number, Rows>();
  #bytes = 0;
  /** A step that starts in [from, to) and is not in the map has no rows. */
  #known = { from: Infinity, to: -Infinity };

  constructor(session: Session) {
    this.#session = session;
  }

  clear(): void {
    this.#steps.clear();
    this.#bytes = 0;
    this.#known = { from: Infinity, to: -Infinity };
  }

  async diff(start: number, complete: boolean): Promise<TopDiff> {
    if (start < this.#known.from || start >= this.#known.to) await this.#load(start);
    while (this.#isFull) {
      const earliest = this.#edge(Math.min);
      if (earliest >= start) break;
      this.#known.from = this.#evict(earliest) + 1;
    }
    const gone = new Set(this.#steps.get(start)?.keys());
    return {
      changedOf: (rows) =>
        rows.filter(({ group, count }) => {
          gone.delete(group);
          return this.#set(start, group, contentOf(count, complete));
        }),
      finish: () => [...gone].filter((group) => this.#set(start, group, undefined)),
    };
  }

  /** Reads the step at `from`, and as many later ones as fit. */
  async #load(from: number): Promise<void> {
    this.clear();
    let to = Infinity;
    for await (const records of readBack(this.#session, from)) {
      for (const { start, group, row } of records)
        if (start >= from && start < to) this.#set(start, group, row && contentOf(row.count, row.complete));
      while (this.#isFull) to = this.#evict(this.#edge(Math.max));
    }
    this.#known = { from, to };
  }

  get #isFull(): boolean {
    return this.#bytes > this.#session.bytesMax && this.#steps.size > 1;
  }

  #edge(pick: (a: number, b: number) => number): number {
    return [...this.#steps.keys()].reduce((a, b) => pick(a, b));
  }

  #evict(start: number): number {
    for (const group of this.#steps.get(start)!.keys()) this.#bytes -= bytesOf(group);
    this.#steps.delete(start);
    return start;
  }

  /** Returns whether that is a change. */
  #set(start: number, group: string, content: string | undefined): boolean {
    const rows = this.#steps.get(start) ?? new Map<string, string>();
    if (rows.get(group) === content) return false;
    if (rows.delete(group)) this.#bytes -= bytesOf(group);
    if (content !== undefined) {
      rows.set(group, content);
      this.#bytes += bytesOf(group);
    }
    if (rows.size > 0) this.#steps.set(start, rows);
    else this.#steps.delete(start);
    return true;
  }
}
