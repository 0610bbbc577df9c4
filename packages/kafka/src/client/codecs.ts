// Codecs for the requests that kafkajs lacks, or has only in versions without topic ids and leader epochs.
import Decoder from "kafkajs/src/protocol/decoder.js";
import Encoder from "kafkajs/src/protocol/encoder.js";
import type { Exchange } from "kafkajs/src/protocol/requests/index.js";
import { check } from "./errors.ts";
import type {
  Address,
  Api,
  Broker,
  FetchedPartition,
  FetchPosition,
  ListedTopic,
  Metadata,
  Produce,
  RequestOf,
  ResponseOf,
} from "./messages.ts";

/** How long a broker waits for its replicas. It is below the request timeout, so that the broker's error arrives. */
export const REPLICATION_TIMEOUT_MS = 4000;

const NO_REPLICA = -1;
const ISOLATION = { readUncommitted: 0, readCommitted: 1 };
/** The compact encoding stores a length plus one. */
const COMPACT = { null: 0, empty: 1 };
const NO_TAGGED_FIELDS = 0;
const TOPIC_ID_BYTES = 16;
const FETCH_PARTITION_BYTES = 33;
const NO_BYTES = Buffer.alloc(0);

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

/** kafkajs's `readTaggedFields` takes a field's size for a compact length, and so skips a byte too few. */
function skipTaggedFields(decoder: Decoder): void {
  for (let left = decoder.readUVarInt(); left > 0; left--) {
    decoder.readUVarInt(); // tag
    decoder.forward(decoder.readUVarInt());
  }
}

function readCompactLength(decoder: Decoder): number {
  return Math.max(0, decoder.readUVarInt() - 1);
}

/** Reads a compact array of structures, each of which ends with tagged fields. */
function readStructures<Item>(decoder: Decoder, read: () => Item): Item[] {
  const items: Item[] = [];
  for (let left = readCompactLength(decoder); left > 0; left--) {
    items.push(read());
    skipTaggedFields(decoder);
  }
  return items;
}

function readTopicId(decoder: Decoder): string {
  return decoder.readBytes(TOPIC_ID_BYTES)!.toString("base64url");
}

/** Exact up to 2^53, and much faster than through a bigint. */
function readOffset(decoder: Decoder): number {
  return decoder.readInt32() * 2 ** 32 + (decoder.readInt32() >>> 0);
}

function encodeMetadata({ topics, withOperations = false }: RequestOf<"Metadata">): Encoder {
  const encoder = new Encoder()
    .writeUVarInt(NO_TAGGED_FIELDS)
    .writeUVarInt(topics ? topics.length + 1 : COMPACT.null);
  // A zero id asks for the topic by its name.
  for (const name of topics ?? [])
    encoder.writeBuffer(Buffer.alloc(TOPIC_ID_BYTES)).writeUVarIntString(name).writeUVarInt(NO_TAGGED_FIELDS);
  return encoder
    .writeBoolean(false) // no auto-creation
    .writeBoolean(withOperations)
    .writeUVarInt(NO_TAGGED_FIELDS);
}

function decodeMetadata(bytes: Buffer): Metadata {
  const decoder = new Decoder(bytes);
  skipTaggedFields(decoder);
  decoder.forward(4); // throttle time
  const brokers = readStructures(decoder, (): Broker => {
    const broker = {
      id: decoder.readInt32(),
      host: decoder.readUVarIntString() ?? "",
      port: decoder.readInt32(),
    };
    decoder.readUVarIntString(); // rack
    return broker;
  });
  // With ZooKeeper, a broker that has just started answers before it has any metadata, as if no topic existed.
  if (brokers.length === 0) throw new Error("it has no metadata yet");
  const addresses = new Map(brokers.map(({ id, ...address }) => [id, address]));
  decoder.readUVarIntString(); // cluster id
  const controller = addresses.get(decoder.readInt32());

  const topics = readStructures(decoder, (): ListedTopic => {
    const errorCode = decoder.readInt16();
    const name = decoder.readUVarIntString() ?? "";
    const id = readTopicId(decoder);
    const isInternal = decoder.readBoolean();
    const leaders: (Address | undefined)[] = [];
    const epochs: number[] = [];
    readStructures(decoder, () => {
      decoder.forward(2); // an error code, for a missing leader
      const partition = decoder.readInt32();
      leaders[partition] = addresses.get(decoder.readInt32());
      epochs[partition] = decoder.readInt32();
      for (let list = 0; list < 3; list++) decoder.forward(4 * readCompactLength(decoder)); // replicas
    });
    return { name, id, errorCode, isInternal, leaders, epochs, operations: decoder.readInt32() };
  });
  return { brokers, controller, topics };
}

function encodeFetch({
  maxWaitMs,
  maxBytes,
  partitionBytesMax,
  rack,
  partitions,
}: RequestOf<"Fetch">): Encoder {
  // The order decides who gets a share of a full response, so only neighbours are grouped under their topic.
  const runs: FetchPosition[][] = [];
  for (const position of partitions) {
    if (runs.at(-1)?.[0]?.topicId !== position.topicId) runs.push([]);
    runs.at(-1)!.push(position);
  }
  const encoder = new Encoder()
    .writeUVarInt(NO_TAGGED_FIELDS)
    .writeInt32(NO_REPLICA)
    .writeInt32(maxWaitMs)
    .writeInt32(1) // min bytes
    .writeInt32(maxBytes)
    .writeInt8(ISOLATION.readCommitted)
    .writeInt32(0) // no fetch session
    .writeInt32(-1)
    .writeUVarInt(runs.length + 1);
  for (const run of runs) {
    encoder
      .writeBuffer(Buffer.from(run[0]!.topicId, "base64url"))
      .writeUVarInt(run.length + 1)
      .writeBuffer(encodeFetchPositions(run, partitionBytesMax))
      .writeUVarInt(NO_TAGGED_FIELDS);
  }
  return encoder
    .writeUVarInt(COMPACT.empty) // forgotten topics
    .writeUVarIntString(rack)
    .writeUVarInt(NO_TAGGED_FIELDS);
}

function encodeFetchPositions(positions: readonly FetchPosition[], maxBytes: number): Buffer {
  const bytes = Buffer.allocUnsafe(FETCH_PARTITION_BYTES * positions.length);
  let at = 0;
  for (const { partition, leaderEpoch, offset } of positions) {
    at = bytes.writeInt32BE(partition, at);
    at = bytes.writeInt32BE(leaderEpoch, at);
    at = bytes.writeBigInt64BE(BigInt(offset), at);
    at = bytes.writeInt32BE(-1, at); // a follower's last epoch
    at = bytes.writeBigInt64BE(-1n, at); // a follower's start offset
    at = bytes.writeInt32BE(maxBytes, at);
    at = bytes.writeUInt8(NO_TAGGED_FIELDS, at);
  }
  return bytes;
}

/** The record batches are not copied. A throttled fetch has no partitions. */
function decodeFetch(bytes: Buffer): ResponseOf<"Fetch"> {
  const decoder = new Decoder(bytes);
  skipTaggedFields(decoder);
  const clientSideThrottleTime = decoder.readInt32();
  check(decoder.readInt16());
  decoder.forward(4); // session id
  const topics = readStructures(decoder, () => {
    const topicId = readTopicId(decoder);
    return readStructures(decoder, (): FetchedPartition => {
      const [partition, errorCode] = [decoder.readInt32(), decoder.readInt16()];
      decoder.forward(8); // high watermark
      const lastStableOffset = readOffset(decoder);
      decoder.forward(8); // log start offset
      const aborted = readStructures(decoder, () => ({
        producerId: decoder.readInt64(),
        firstOffset: readOffset(decoder),
      }));
      const [preferredReplica, length] = [decoder.readInt32(), readCompactLength(decoder)];
      const records = length > 0 ? decoder.readBytes(length)! : NO_BYTES;
      return { topicId, partition, errorCode, lastStableOffset, aborted, preferredReplica, bytes: records };
    });
  });
  return { clientSideThrottleTime, partitions: topics.flat() };
}

function encodeListOffsets({ timestamp, topics }: RequestOf<"ListOffsets">): Encoder {
  const encoder = new Encoder()
    .writeInt32(NO_REPLICA)
    .writeInt8(ISOLATION.readUncommitted)
    .writeInt32(topics.size);
  for (const [topic, partitions] of topics) {
    encoder.writeString(topic).writeInt32(partitions.length);
    for (const { partition, leaderEpoch } of partitions)
      encoder.writeInt32(partition).writeInt32(leaderEpoch).writeInt64(timestamp);
  }
  return encoder;
}

function decodeListOffsets(bytes: Buffer): ResponseOf<"ListOffsets"> {
  const decoder = new Decoder(bytes);
  const clientSideThrottleTime = decoder.readInt32();
  const topics = decoder.readArray(() => {
    const topic = decoder.readString() ?? "";
    return decoder.readArray(() => ({
      topic,
      partition: decoder.readInt32(),
      errorCode: decoder.readInt16(),
      timestamp: readOffset(decoder),
      offset: readOffset(decoder),
      epoch: decoder.readInt32(),
    }));
  });
  return { clientSideThrottleTime, partitions: topics.flat() };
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
