// The constants of Avro and Protobuf that the kernel shares with its host. This file is plain TypeScript too.

/** How a type's values are serialized. */
export enum Shape {
  String,
  Bytes,
  Boolean,
  /** Zigzag varints: Avro's `int` and `long`, and Protobuf's `sint32` and `sint64`. */
  Int,
  Long,
  Float,
  Double,
  Enum,

  // Only Avro has these.
  Null,
  Fixed,
  /** Confluent's serializers write a top-level `bytes` without its length. */
  Remainder,
  Union,
  Array,
  Map,
  Record,

  // Only Protobuf has these.
  Int32,
  Int64,
  Uint32,
  Uint64,
  Sfixed32,
  Sfixed64,
  Message,
  /** A level of Confluent's message indexes. Its first member is its message, and the others are the next level. */
  Index,
}

/** What a type's values mean, where that changes their text. */
export enum Logical {
  None,
  Null,
  Uuid,
  Decimal,
  Date,
  Instant,
  LocalInstant,
  Duration,
}

/** The values that the host writes as text. */
export enum Spelling {
  Float,
  Double,
  Decimal,
  EpochDays,
  CalendarDate,
  Instant,
  LocalInstant,
  Duration,
}

/** The traits of a Protobuf field. */
export enum Trait {
  Repeated = 1,
  /** The field's type is the message of one entry. */
  Map = 2,
  /** An absent field has its type's default. */
  Implicit = 4,
  /** The field's value stands for its whole message, as in a wrapper. */
  Inline = 8,
  /** A value of another wire type is skipped as unknown, and not refused. */
  Lenient = 16,
  /** The field is a closed enum, whose unknown numbers are skipped. */
  Closed = 32,
  /** The field is required, but its message has more such fields than bits for them. */
  RequiredWithoutBit = 64,
}

export enum Wire {
  Varint,
  Fixed64,
  Sized,
  StartGroup,
  EndGroup,
  Fixed32,
}

/** Why a value can't be read. */
export enum Damage {
  NotFramed,
  NoSchema,
  Framed,
  NoMessage,
  CutShort,
  BadLength,
  LeftOver,
  BadUtf8,
  Over32Bits,
  Over64Bits,
  BadBoolean,
  BadEnum,
  BadUnion,
  BadTag,
  Mismatch,
  NoRequired,
  LongDecimal,
  TooDeep,
  TooManyItems,
  TooManyFields,
  TooLarge,
}

/** What the kernel does with the values of a batch. */
export enum ValueMode {
  Json,
  /** Each value names its schema. */
  Framed,
  /** All values have one schema, which they don't name. */
  Bare,
  /** It only reports which schemas they name. */
  ListIds,
}

/** The sizes of the objects of schema.ts, in 32-bit words. */
export const TYPE_WORDS = 10;
export const MEMBER_WORDS = 16;
