// Decides what one sketch takes from the current event. It knows nothing of hashes, windows or cells.

import { Bytes, copyLoosely } from "./bytes";
import { NULL_LENGTH } from "./codes";
import { Field } from "./fields";
import { Filter } from "./filters";
import { eventBytes, groupBytes, keyBytes, keysPerEvent } from "./limits";
import { isUtf8 } from "./utf8";
import { Kind } from "./value";

export enum Verdict {
  Taken,
  Filtered,
  MissingKey,
  BadKey,
}

export class Extractor {
  readonly key: Field[] = [];
  readonly by: Field[] = [];
  readonly where: Filter[] = [];

  /** How many combinations the `key` fields' values, and the `by` fields', make in an event that is taken. */
  keyCount: i32 = 0;
  groupCount: i32 = 0;

  extract(): Verdict {
    for (let i = 0; i < this.where.length; i++) {
      const filter = this.where[i];
      if (filter.field.read().overflowed) return Verdict.BadKey;
      if (!filter.passes()) return Verdict.Filtered;
    }

    // Counted in doubles, because products of array lengths overflow integers.
    let keys: f64 = 1;
    let usable = true;
    for (let i = 0; i < this.key.length; i++) {
      const field = this.key[i].read();
      if (field.count == 0) return Verdict.MissingKey;
      if (!canBeKey(field)) usable = false;
      keys *= field.count;
    }

    let groups: f64 = 1;
    let longestGroup = 0;
    for (let i = 0; i < this.by.length && usable; i++) {
      const field = this.by[i].read();
      longestGroup += field.longest;
      usable = longestGroup <= groupBytes && canBeGroup(field);
      groups *= field.count + i32(field.hasNull);
    }

    if (!usable || keys * groups > keysPerEvent || groups * longestGroup > eventBytes) return Verdict.BadKey;
    this.keyCount = <i32>keys;
    this.groupCount = <i32>groups;
    return Verdict.Taken;
  }

  /** Appends one of the event's groups: each value after its length. */
  writeGroup(to: Bytes, combination: i32): void {
    for (let i = 0; i < this.by.length; i++) {
      const field = this.by[i];
      let choice = 0;
      if (combination != 0) {
        const choices = field.count + i32(field.hasNull);
        choice = combination % choices;
        combination /= choices;
      }
      if (choice == field.count) {
        store<u16>(to.extend(2), NULL_LENGTH);
      } else {
        const value = field.at(choice);
        const at = to.extend(2 + value.length);
        store<u16>(at, value.length);
        copyLoosely(at + 2, value.start, value.length);
      }
    }
  }
}

function canBeKey(field: Field): bool {
  return !field.overflowed && (field.kinds & (Kind.Fraction | Kind.Opaque)) == 0 && field.longest <= keyBytes;
}

function canBeGroup(field: Field): bool {
  if (field.overflowed || (field.kinds & Kind.Opaque) != 0) return false;
  // Raw bytes never come in arrays.
  return field.kinds != Kind.Raw || isUtf8(field.at(0).start, field.at(0).length);
}
