// Constants that the kernel shares with its host. The host imports this file too, so it is plain TypeScript.

/** Why an event was rejected. */
export enum Rejection {
  BadRecord,
  BadBatch,
  TooLarge,
  BadSyntax,
  CutShort,
  BadUtf8,
  TooDeep,
  NoTime,
  BadTime,
  FutureTime,
  AmbiguousTime,
  AmbiguousNumber,
  AmbiguousZone,
  WrongDateOrder,
  NoEpoch,
  TimeOutOfRange,
  Undecodable,
  NoEvents,
  TooManyEvents,
  StrayQuote,
  ExtraCells,
  TooWide,
  CellNotUtf8,
  RoundedCell,
  BrokenRow,
  AmbiguousQuotes,
  Note,
}

/** The part of a record in which a path begins. */
export enum Root {
  Body,
  /** Where the path of `each` begins. */
  Envelope,
  Headers,
  Key,
  Value,
}

export enum Operator {
  OneOf,
  Present,
  Prefixed,
  Containing,
  InRange,
}

/** How a number compares with a bound. Each is one bit, so that a mask says which of them pass. */
export enum Order {
  Less = 1,
  Equal = 2,
  Greater = 4,
}

/** A source's `timeFormat`. The units come last, and each from `Millis` on is a thousandth of the one before. */
export enum TimeFormat {
  Unset,
  DayFirst,
  MonthFirst,
  Days,
  Seconds,
  Millis,
  Micros,
  Nanos,
}

/** A time that can't be read is this plus its Rejection. It is later than any that can be read. */
export const NO_TIME = 1e15;

/** The most cells in a row of a table. */
export const CELLS_MAX = 256 * 1024;

/** What a row of a table is. */
export enum RowKind {
  Event,
  /** A header, a directive, or a mark of the tool that wrote the table. */
  Heading,
  /** A title or a comment among the rows, or else a row that is not split into its cells. */
  Note,
}

/** The bits of the JSON splitter's state. The depth of its brackets is in the bits from `Depth` up. */
export enum Split {
  InArray = 1,
  InEvent = 2,
  InString = 4,
  Escaped = 8,
  Depth = 16,
}

/** In a serialized group, each value follows its 16-bit length. This length stands for null. */
export const NULL_LENGTH = 0xffff;

/** The byte offsets of an event's fields in a chunk. */
export enum Packed {
  Offset = 0,
  Timestamp = 8,
  PartitionHash = 16,
  IdLength = 20,
  BodyLength = 24,
  Id = 28,
}

/** The id length of an event that has no id. */
export const NO_ID = -1;
