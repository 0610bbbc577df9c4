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
