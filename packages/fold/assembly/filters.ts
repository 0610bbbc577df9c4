import { toUpper } from "./ascii";
import { byteAt, equalBytes, keep } from "./bytes";
import { Test } from "./codes";
import { Field } from "./fields";
import { contains } from "./host";
import { Interner } from "./interner";
import { Kind, Value } from "./value";

/** One condition of a sketch's `where`. */
export class Filter {
  private readonly choices: Interner = new Interner();
  /** The prefix, or in upper case the text to look for. */
  private text: usize = 0;
  private textLength: i32 = 0;

  constructor(
    readonly field: Field,
    private readonly test: Test,
    private readonly negated: bool,
    private readonly matchesNull: bool,
  ) {}

  addOperand(start: usize, length: i32): void {
    if (this.test == Test.OneOf) {
      this.choices.intern(start, length);
    } else {
      this.text = keep(start, length);
      this.textLength = length;
    }
  }

  /** The field must have been read. */
  passes(): bool {
    const field = this.field;
    let matched = this.matchesNull && field.hasNull;
    for (let i = 0; i < field.count && !matched; i++) matched = this.matches(field.at(i));
    return matched != this.negated;
  }

  private matches(value: Value): bool {
    if (this.test == Test.Present) return true;
    if (value.kind == Kind.Opaque) return false;
    if (this.test == Test.OneOf) return this.choices.has(value.start, value.length);
    if (this.test == Test.Containing) return this.isWithin(value);
    return value.length >= this.textLength && equalBytes(value.start, this.text, this.textLength);
  }

  private isWithin(value: Value): bool {
    // Only the host has Unicode's case tables.
    if (!isAscii(value)) return contains(value.start, value.length, this.text, this.textLength);
    for (let from = 0; from + this.textLength <= value.length; from++) {
      let i = 0;
      while (i < this.textLength && toUpper(byteAt(value.start + from + i)) == byteAt(this.text + i)) i++;
      if (i == this.textLength) return true;
    }
    return false;
  }
}

function isAscii(value: Value): bool {
  for (let i = 0; i < value.length; i += 16) {
    const high = i8x16.bitmask(v128.load(value.start + i));
    if (high != 0) return i + ctz(high) >= value.length;
  }
  return true;
}
