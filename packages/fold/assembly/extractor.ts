// Extracts one sketch's keys and groups from the current event. It knows nothing of hashes, windows or cells.

import { Bytes, copyWithOverrun } from "./bytes";
import { NULL_LENGTH } from "./codes";
import { Field, releaseLargeFields } from "./fields";
import { WhereClause } from "./where";
import { eventBytes, groupBytes, keyBytes, keysPerEvent } from "./limits";
import { PathNode } from "./paths";
import { isUtf8 } from "./utf8";
import { Kind, Value } from "./value";

/** Far below the limits for keys and groups. */
const PLAIN_BYTES_MAX = 256;

export enum Outcome {
  Extracted,
  Filtered,
  MissingKey,
  BadKey,
  /** Only a sketch gives this outcome. */
  Expired,
}

export class Extractor {
  readonly key: Field[] = [];
  readonly by: Field[] = [];
  readonly where: WhereClause[] = [];

  /** After a successful `extract`, the number of combinations of the `key` fields' values, and of the `by` fields'. */
  keyCount: i32 = 0;
  groupCount: i32 = 0;

  /** Whether there is one key field, at most one `by` field, and no `where` clause. */
  get isSimple(): bool {
    return this.where.length == 0 && this.key.length == 1 && this.by.length <= 1;
  }

  @inline
  extract(): Outcome {
    // Most events have one short key and one short group. Each loop that they skip saves a stack check.
    if (this.isSimple) {
      if (isPlain(this.key[0].read()) && (this.by.length == 0 || isPlain(this.by[0].read()))) {
        this.keyCount = this.groupCount = 1;
        return Outcome.Extracted;
      }
    }
    return this.extractAny();
  }

  private extractAny(): Outcome {
    releaseLargeFields();
    for (let i = 0; i < this.where.length; i++) {
      const clause = this.where[i];
      if (clause.field.read().overflowed) return Outcome.BadKey;
      if (!clause.passes()) return Outcome.Filtered;
      releaseLargeFields();
    }

    // The counts are doubles, because products of array lengths can overflow an integer.
    let keys: f64 = 1;
    let usable = true;
    for (let i = 0; i < this.key.length; i++) {
      const field = this.key[i].read();
      if (field.count == 0) return Outcome.MissingKey;
      keys *= field.count;
      if (!canBeKey(field) || keys > keysPerEvent) usable = false;
      if (!usable) releaseLargeFields();
    }

    let groups: f64 = 1;
    let longestGroup = 0;
    for (let i = 0; i < this.by.length && usable; i++) {
      const field = this.by[i].read();
      longestGroup += field.longest;
      groups *= field.count + i32(field.hasNull);
      usable = longestGroup <= groupBytes && keys * groups <= keysPerEvent && canBeGroup(field);
    }

    if (!usable || groups * longestGroup > eventBytes) return Outcome.BadKey;
    this.keyCount = <i32>keys;
    this.groupCount = <i32>groups;
    return Outcome.Extracted;
  }

  /** After a successful `extract`, whether several fields had several values, so that their numbers multiplied. */
  get isProduct(): bool {
    let arrays = 0;
    for (let i = 0; i < this.key.length; i++) arrays += i32(this.key[i].count > 1);
    for (let i = 0; i < this.by.length; i++) arrays += i32(this.by[i].count + i32(this.by[i].hasNull) > 1);
    return arrays > 1;
  }

  /** Serializes one of the event's groups: each `by` value, prefixed with its length. */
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
        writeGroupValue(to, field.at(choice));
      }
    }
  }
}

export function writeGroupValue(to: Bytes, value: Value): void {
  const start = value.start;
  const length = value.length;
  const at = to.extend(2 + length);
  store<u16>(at, length);
  copyWithOverrun(at + 2, start, length);
}

/** Whether the event itself has this member, with text that is a valid key or group as it stands. */
export function holdsPlainText(node: PathNode): bool {
  return node.value.kind == Kind.Text && node.value.length <= PLAIN_BYTES_MAX && node.isCurrentMember;
}

function isPlain(field: Field): bool {
  const isText = (field.kinds & ~(Kind.Text | Kind.Whole)) == 0;
  return field.count == 1 && !field.isArray && isText && field.longest <= PLAIN_BYTES_MAX;
}

function canBeKey(field: Field): bool {
  return !field.overflowed && (field.kinds & (Kind.Fraction | Kind.Opaque)) == 0 && field.longest <= keyBytes;
}

function canBeGroup(field: Field): bool {
  if (field.overflowed || (field.kinds & Kind.Opaque) != 0) return false;
  // Raw bytes never come in arrays.
  return field.kinds != Kind.Raw || isUtf8(field.at(0).start, field.at(0).length);
}
