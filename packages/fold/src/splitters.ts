// Finds where events begin and end, without folding them.
import { Split } from "../assembly/codes.ts";
import { Kernel } from "./kernel.ts";
import type { TableCursor } from "./table-cursor.ts";

/** Every file shares one kernel, which keeps nothing of a file between calls. */
let shared: Kernel | undefined;

/** Moves the cursor past some whole rows, and returns their bytes. */
export function takeRows(cursor: TableCursor): Buffer {
  return cursor.read((shared ??= new Kernel()), false);
}

/** Rewrites an array of events, or concatenated events, with one event on each line. */
export class JsonSplitter {
  /** The lines that have been ended. */
  lines = 0;
  #state = 0;
  #output = Buffer.alloc(0);

  /** What the bytes so far have opened and not closed. */
  get unclosed(): "event" | "array" | undefined {
    if (this.#state & Split.InEvent) return "event";
    return this.#state & Split.InArray ? "array" : undefined;
  }

  /** The result may end within a line, and the next call overwrites it. */
  split(bytes: Uint8Array): Buffer {
    const kernel = (shared ??= new Kernel());
    const { exports } = kernel;
    const length = exports.splitJson(kernel.load(bytes), bytes.length, this.#state);
    this.#state = exports.splitState();
    this.lines += exports.splitLines();
    if (length > this.#output.length) this.#output = Buffer.allocUnsafe(length + (length >> 3));
    kernel.bytes.copy(this.#output, 0, exports.splitStart(), exports.splitStart() + length);
    return this.#output.subarray(0, length);
  }
}
