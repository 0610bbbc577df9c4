import { Bytes, scratch } from "./bytes";
import { normalizeNumber } from "./json/numbers";
import { nextElement } from "./json/scanner";
import { unescape } from "./json/strings";
import { eventBytes, keysPerEvent } from "./limits";
import { Place } from "./places";
import { Kind, Value } from "./value";

let currentEvent: u64 = 0;
const element = new Value();

/** Makes every field read its values anew. */
export function forgetFields(): void {
  currentEvent++;
  scratch.length = 0;
}

/** The texts that an event holds at the first of some paths that is not null. Sketches share fields. */
export class Field {
  readonly paths: Place[] = [];

  /** Of the values, which leave nulls out. */
  count: i32 = 0;
  kinds: i32 = 0;
  longest: i32 = 0;
  /** Also set where there is nothing else: a missing member, or an empty array. */
  hasNull: bool = false;
  isArray: bool = false;
  /** An array was too large to read whole, so the values must not be used. */
  overflowed: bool = false;

  private readonly values: Bytes = new Bytes();
  private event: u64 = 0;

  at(index: i32): Value {
    return changetype<Value>(this.values.start + index * offsetof<Value>());
  }

  /** Brings the field up to the current event. */
  read(): Field {
    if (this.event != currentEvent) this.collect();
    return this;
  }

  private collect(): void {
    this.event = currentEvent;
    this.count = this.kinds = this.longest = this.values.length = 0;
    this.hasNull = this.isArray = this.overflowed = false;
    for (let i = 0; i < this.paths.length; i++) {
      const place = this.paths[i];
      if (place.value.kind == Kind.Null || !place.isCurrent) continue;
      if (place.value.kind == Kind.Array) this.addElements(place.value.start);
      else this.add(place.value);
      break;
    }
    if (this.count == 0) this.hasNull = true;
  }

  private addElements(array: usize): void {
    this.isArray = true;
    const scratchBefore = scratch.length;
    for (let at = nextElement(array, element); at != 0; at = nextElement(at, element)) {
      if (element.kind == Kind.Null) this.hasNull = true;
      else this.add(element);
      // Written out, numbers such as 1e60000 can be far larger than their event.
      this.overflowed = this.count > keysPerEvent || scratch.length - scratchBefore > eventBytes;
      if (this.overflowed) return;
    }
  }

  private add(found: Value): void {
    const value = changetype<Value>(this.values.extend(<i32>offsetof<Value>()));
    value.set(found.kind, found.start, found.length);
    if (value.kind >= Kind.Escaped) normalize(value);
    this.count++;
    this.kinds |= value.kind;
    this.longest = max(this.longest, value.length);
  }
}

function normalize(value: Value): void {
  if (value.kind == Kind.Number) {
    normalizeNumber(value);
  } else if (value.kind == Kind.Escaped) {
    const text = scratch.extend(value.length);
    value.set(Kind.Text, text, unescape(text, value.start, value.start + value.length));
  } else {
    value.kind = Kind.Opaque;
  }
}
