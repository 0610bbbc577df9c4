// The paths that any sketch reads form trees, and reading an event leaves its values in their nodes.

import { equalBytes, keep, partialWord } from "./bytes";
import { Value } from "./value";

/** So much of a name is compared as one word. */
const HEAD_BYTES = 7;

/** Counts visits, so that nothing has to be cleared between events. */
let clock: u64 = 0;

export class Place {
  readonly value: Value = new Value();
  private visitedAt: u64 = 0;
  private firstChild: Place | null = null;
  private nextSibling: Place | null = null;
  /** A bit for the length, modulo 64, of each child's name. It turns most other names away at once. */
  private nameLengths: u64 = 0;
  private nameHead: u64 = 0;

  constructor(
    private readonly parent: Place | null = null,
    private readonly name: usize = 0,
    private readonly nameLength: i32 = 0,
  ) {}

  get hasChildren(): bool {
    return this.firstChild != null;
  }

  /** Makes all that was found below this place stale, as a new event or a repeated name must. */
  visit(): void {
    this.visitedAt = ++clock;
  }

  get isCurrent(): bool {
    let visitedAt = this.visitedAt;
    let above = this.parent;
    while (above != null) {
      if (above.visitedAt >= visitedAt) return false;
      visitedAt = above.visitedAt;
      above = above.parent;
    }
    return true;
  }

  findChild(name: usize, length: i32): Place | null {
    if (((this.nameLengths >> length) & 1) == 0) return null;
    const head = headOf(name, length);
    let child = this.firstChild;
    while (child != null) {
      if (child.nameHead == head && child.nameLength == length) {
        if (length <= HEAD_BYTES || equalBytes(child.name, name, length)) return child;
      }
      child = child.nextSibling;
    }
    return null;
  }

  ensureChild(name: usize, length: i32): Place {
    const known = this.findChild(name, length);
    if (known != null) return known;
    const child = new Place(this, keep(name, length), length);
    child.nameHead = headOf(name, length);
    child.nextSibling = this.firstChild;
    this.firstChild = child;
    this.nameLengths |= (<u64>1) << length;
    return child;
  }
}

function headOf(name: usize, length: i32): u64 {
  return partialWord(name, min(length, HEAD_BYTES));
}

export const body = new Place();
export const headers = new Place();
export const recordKey = new Place();
export const recordValue = new Place();
