// Codecs for the requests that kafkajs lacks, or has only in versions without topic ids and leader epochs.
import Decoder from "kafkajs/src/protocol/decoder.js";
import Encoder from "kafkajs/src/protocol/encoder.js";
import type { Exchange } from "kafkajs/src/protocol/requests/index.js";
import { check, ERRORS } from "./errors.ts";
import type { Address, Api, Fetched, Metadata, Produce, RequestOf, ResponseOf } from "./messages.ts";

/** How long a broker waits for its replicas. It is below the request timeout, so that the broker's error arrives. */
export const REPLICATION_TIMEOUT_MS = 4000;

const NO_REPLICA = -1;
const ISOLATION = { readUncommitted: 0, readCommitted: 1 };
/** The compact encoding stores a length plus one. */
const COMPACT = { empty: 1, one: 2 };
const NO_TAGGED_FIELDS = 0;

export const metadata = codec<"Metadata">(3, 12, encodeMetadata, decodeMetadata);
/** Version 13 is the first that names the topic by its id. */
export const fetch = codec<"Fetch">(1, 13, encodeFetch, decodeFetch);
export const listOffsets = codec<"ListOffsets">(2, 5, encodeListOffsets, decodeListOffsets);
export const offsetForLeaderEpoch = codec<"OffsetForLeaderEpoch">(23, 3, encodeEpochEnd, decodeEpochEnd);

function codec<Name extends Api>(
  apiKey: number,
  apiVersion: number,
  encode: (request: RequestOf<Name>) => Encoder,
  decode: (bytes: Buffer) => ResponseOf<Name>,
): (request: RequestOf<Name>) => Exchange {
  return (request) => ({
    request: { apiKey, apiVersion, encode: () => encode(request) },
    response: { decode, parse: (decoded) => decoded },
  });
}

function encodeMetadata({ topic, withOperations = false }: RequestOf<"Metadata">): Encoder {
  return new Encoder()
    .writeUVarInt(NO_TAGGED_FIELDS)
    .writeUVarInt(COMPACT.one)
    .writeBuffer(Buffer.alloc(16)) // by name, not by id
    .writeUVarIntString(topic)
    .writeUVarInt(NO_TAGGED_FIELDS)
    .writeBoolean(false) // no auto-creation
    .writeBoolean(withOperations)
    .writeUVarInt(NO_TAGGED_FIELDS);
}

function decodeMetadata(bytes: Buffer): Metadata {
  const decoder = new Decoder(bytes);
  decoder.readTaggedFields();
  decoder.forward(4); // throttle time
  const brokers = new Map(
    decoder.readUVarIntArray(() => {
      const id = decoder.readInt32();
      const address = { host: decoder.readUVarIntString() ?? "", port: decoder.readInt32() };
      decoder.readUVarIntString(); // rack
      decoder.readTaggedFields();
      return [id, address] as const;
    }),
  );
  decoder.readUVarIntString(); // cluster id
  decoder.forward(4 + 1); // controller id, an array of one

  const errorCode = decoder.readInt16();
  if (errorCode !== ERRORS.UNKNOWN_TOPIC_OR_PARTITION) check(errorCode);
  decoder.readUVarIntString(); // name
  const id = decoder.readBytes(16)?.toString("base64url") ?? "";
  decoder.forward(1); // is internal
  const leaders: (Address | undefined)[] = [];
  const epochs: number[] = [];
  decoder.readUVarIntArray(() => {
    decoder.forward(2); // an error code, for a missing leader
    const partition = decoder.readInt32();
    leaders[partition] = brokers.get(decoder.readInt32());
    epochs[partition] = decoder.readInt32();
    for (let list = 0; list < 3; list++) decoder.readUVarIntArray(() => decoder.readInt32()); // replicas
    decoder.readTaggedFields();
  });
  const topic = errorCode === 0 ? { id, leaders, epochs } : undefined;
  return { brokers: [...brokers.values()], topic, operations: decoder.readInt32() };
}

function encodeFetch(request: RequestOf<"Fetch">): Encoder {
  const { topicId, partition, leaderEpoch, offset, maxWaitMs, maxBytes } = request;
  return new Encoder()
    .writeUVarInt(NO_TAGGED_FIELDS)
    .writeInt32(NO_REPLICA)
    .writeInt32(maxWaitMs)
    .writeInt32(1) // min bytes
    .writeInt32(maxBytes)
    .writeInt8(ISOLATION.readCommitted)
    .writeInt32(0) // no fetch session
    .writeInt32(-1)
    .writeUVarInt(COMPACT.one)
    .writeBuffer(Buffer.from(topicId, "base64url"))
    .writeUVarInt(COMPACT.one)
    .writeInt32(partition)
    .writeInt32(leaderEpoch)
    .writeInt64(offset)
    .writeInt32(-1) // a follower's last epoch
    .writeInt64(-1) // a follower's start offset
    .writeInt32(maxBytes)
    .writeUVarInt(NO_TAGGED_FIELDS)
    .writeUVarInt(NO_TAGGED_FIELDS)
    .writeUVarInt(COMPACT.empty) // forgotten topics
    .writeUVarInt(COMPACT.empty) // rack
    .writeUVarInt(NO_TAGGED_FIELDS);
}

/** Decodes the response to a fetch of one partition. The record batches are not copied. */
function decodeFetch(bytes: Buffer): Fetched & { clientSideThrottleTime: number } {
  const decoder = new Decoder(bytes);
  const readLength = (): number => Math.max(0, decoder.readUVarInt() - 1);
  decoder.readTaggedFields();
  const clientSideThrottleTime = decoder.readInt32();
  check(decoder.readInt16());
  decoder.forward(4); // session id
  // A throttled fetch has no topics.
  if (readLength() === 0) return { clientSideThrottleTime, aborted: [], bytes: Buffer.alloc(0) };
  decoder.forward(16 + 1 + 4); // topic id, an array of one, partition
  check(decoder.readInt16());
  decoder.forward(3 * 8); // high watermark, last stable offset, log start offset
  const aborted = Array.from({ length: readLength() }, () => {
    const transaction = { producerId: decoder.readInt64(), firstOffset: Number(decoder.readInt64()) };
    decoder.readTaggedFields();
    return transaction;
  });
  decoder.forward(4); // preferred read replica
  return { clientSideThrottleTime, aborted, bytes: decoder.readBytes(readLength()) ?? Buffer.alloc(0) };
}

function encodeListOffsets({ topic, timestamp, partitions }: RequestOf<"ListOffsets">): Encoder {
  const encoder = new Encoder()
    .writeInt32(NO_REPLICA)
    .writeInt8(ISOLATION.readUncommitted)
    .writeInt32(1)
    .writeString(topic)
    .writeInt32(partitions.length);
  for (const { partition, leaderEpoch } of partitions)
    encoder.writeInt32(partition).writeInt32(leaderEpoch).writeInt64(timestamp);
  return encoder;
}

function decodeListOffsets(bytes: Buffer): ResponseOf<"ListOffsets"> {
  const decoder = new Decoder(bytes);
  const clientSideThrottleTime = decoder.readInt32();
  decoder.forward(4); // an array of one
  decoder.readString(); // topic
  const partitions = decoder.readArray(() => ({
    partition: decoder.readInt32(),
    errorCode: decoder.readInt16(),
    timestamp: Number(decoder.readInt64()),
    offset: Number(decoder.readInt64()),
    epoch: decoder.readInt32(),
  }));
  return { clientSideThrottleTime, partitions };
}

function encodeEpochEnd(request: RequestOf<"OffsetForLeaderEpoch">): Encoder {
  const { topic, partition, leaderEpoch, epoch } = request;
  return new Encoder()
    .writeInt32(NO_REPLICA)
    .writeInt32(1)
    .writeString(topic)
    .writeInt32(1)
    .writeInt32(partition)
    .writeInt32(leaderEpoch)
    .writeInt32(epoch);
}

function decodeEpochEnd(bytes: Buffer): ResponseOf<"OffsetForLeaderEpoch"> {
  const decoder = new Decoder(bytes);
  decoder.forward(4 + 4); // throttle time, an array of one
  decoder.readString(); // topic
  decoder.forward(4); // an array of one
  check(decoder.readInt16());
  decoder.forward(4); // partition
  return { epoch: decoder.readInt32(), offset: Number(decoder.readInt64()) };
}

/** Takes encoded batches, because kafkajs would copy each record several times and checksum it in JavaScript. */
export function encodeProduce({ transactionalId, topic, batches }: Produce): Buffer[] {
  const head = new Encoder()
    .writeString(transactionalId)
    .writeInt16(-1) // acks=all
    .writeInt32(REPLICATION_TIMEOUT_MS)
    .writeInt32(1)
    .writeString(topic)
    .writeInt32(batches.length);
  const parts = batches.flatMap(({ partition, bytes }) => [
    new Encoder(8).writeInt32(partition).writeInt32(bytes.length).buffer,
    bytes,
  ]);
  return [head.buffer, ...parts];
}
