import avro from "avsc";

/** Avro's `long` as a BigInt. avsc's default type refuses values that a double can't hold. */
export const bigLong = avro.types.LongType.__with({
  fromBuffer: (bytes) => bytes.readBigInt64LE(),
  toBuffer: (value) => Buffer.from(BigInt64Array.of(value).buffer),
  fromJSON: BigInt,
  toJSON: Number,
  isValid: (value) => typeof value === "bigint",
  compare: (a, b) => Number(a - b),
});
