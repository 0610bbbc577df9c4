/** Each is one bit, so that a field can sum up all its values in a mask. */
export enum Kind {
  Null = 0,
  /** Valid UTF-8. */
  Text = 1,
  /** A record's key, value or header: any bytes. */
  Raw = 2,
  /** A number's plain decimal. */
  Whole = 4,
  Fraction = 8,
  /** Present, but with no text: an object, an array in an array, a number too long to write out. */
  Opaque = 16,

  // As the scanner leaves them. A field turns them into the kinds above.
  Escaped = 32,
  Number = 64,
  Array = 128,
}

/** A stretch of an event, or of the scratch buffer. */
export class Value {
  kind: Kind = Kind.Null;
  start: usize = 0;
  length: i32 = 0;

  set(kind: Kind, start: usize, length: i32): void {
    this.kind = kind;
    this.start = start;
    this.length = length;
  }
}
