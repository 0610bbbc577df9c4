// Numbers that the kernel and its host both know. The host imports this file too, so it is plain TypeScript.

/** Why an event was rejected. */
export enum Fault {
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
  Untranslated,
}

/** Where in a record a path begins. */
export enum Root {
  Body,
  Headers,
  Key,
  Value,
}

export enum Test {
  OneOf,
  Present,
  Prefixed,
  Containing,
}

/** In a group's bytes, each value follows its 16-bit length. This length stands for null. */
export const NULL_LENGTH = 0xffff;

/** Where the fields of an event in a parcel begin. */
export enum Packed {
  Offset = 0,
  Timestamp = 8,
  Spread = 16,
  IdLength = 20,
  BodyLength = 24,
  Id = 28,
}

/** In place of an id's length. */
export const NO_ID = -1;
