// A record batch of format 2 (https://kafka.apache.org/documentation/#recordbatch): a header, then its records,
// compressed as one. Each record is
//
//   length, attributes (one byte), timestamp delta, offset delta, key length, key, value length, value, headers
//
// where the numbers are zigzag varints, and a length of -1 means null.

/** Where the header's big-endian fields begin. */
export const AT = {
  baseOffset: 0,
  /** The length of everything after this field. */
  length: 8,
  leaderEpoch: 12,
  magic: 16,
  /** The CRC-32C of everything after this field. */
  crc: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  baseTimestamp: 27,
  maxTimestamp: 35,
  producerId: 43,
  producerEpoch: 51,
  baseSequence: 53,
  count: 57,
  records: 61,
} as const;

export const MAGIC = 2;

export const ATTRIBUTES = { codec: 0x07, appendTime: 0x08, transactional: 0x10, control: 0x20 } as const;
