// The one file that reaches into kafkajs, for its connections and its protocol codecs.
//
// Its consumer, producer and admin client are left out. They retry on timers that nothing can cancel, rejoin
// groups and renew producer epochs unasked, and build an object for every record that they fetch.
import { connect, type Socket } from "node:net";
import { type Logger, messageOf } from "@sketchd/core";
import KafkajsConnection from "kafkajs/src/network/connection.js";
import Decoder from "kafkajs/src/protocol/decoder.js";
import Encoder from "kafkajs/src/protocol/encoder.js";
import errors from "kafkajs/src/protocol/error.js";
import protocol, { type Exchange } from "kafkajs/src/protocol/requests/index.js";
import type { Address, Api, Fetched, Metadata, Produce, RequestOf, ResponseOf } from "./messages.ts";

const CONNECT_TIMEOUT_MS = 3000;
/** How long a broker waits for its replicas: less than a request may take, so that its own error arrives. */
export const REPLICATION_TIMEOUT_MS = 4000;

/** Throws the error that a response's code stands for. */
export function check(errorCode: number): void {
  if (errorCode !== 0) throw errors.createErrorFromCode(errorCode);
}

/** The name of the error code that a broker answered with. Any other failure leaves the outcome unknown. */
export function refusalOf(error: unknown): string | undefined {
  return error instanceof Error && "type" in error ? String(error.type) : undefined;
}

export const UNKNOWN_TOPIC_OR_PARTITION = 3;

/** One socket to one broker, which answers its requests one at a time. Once broken it stays so. */
export class Connection {
  readonly #name: string;
  readonly #inner: KafkajsConnection;
  readonly #connected: Promise<unknown>;
  /** Of the requests in flight. They time silence, so that a slow link can still bring a large fetch. */
  readonly #timers = new Set<NodeJS.Timeout>();
  #socket: Socket | undefined;
  #failure: Error | undefined;

  constructor({ host, port }: Address, log: Logger) {
    this.#name = `${host}:${port}`;
    this.#inner = new KafkajsConnection({
      host,
      port,
      clientId: "sketchd",
      logger: loggerFor(log),
      connectionTimeout: CONNECT_TIMEOUT_MS,
      // kafkajs would look for late requests ten times a second, and keep the stuck socket.
      enforceRequestTimeout: false,
      socketFactory: ({ onConnect }) => {
        this.#socket = connect({ host, port, noDelay: true }, onConnect);
        return this.#socket.on("data", () => this.#timers.forEach((timer) => timer.refresh()));
      },
    });

    // Left alone, this re-arms a 1 ms timer for ever, with a negative delay that Node warns of.
    const queue = this.#inner.requestQueue;
    const schedule = queue.scheduleCheckPendingRequests.bind(queue);
    queue.scheduleCheckPendingRequests = (): void => {
      if (queue.pending.length > 0) schedule();
    };

    this.#connected = this.#inner.connect();
  }

  get usable(): boolean {
    return this.#socket?.writable === true;
  }

  async send<Name extends Api>(
    api: Name,
    request: RequestOf<Name>,
    timeoutMs: number,
  ): Promise<ResponseOf<Name>> {
    const timer = setTimeout(() => this.close(`no answer in ${timeoutMs / 1000} s`), timeoutMs);
    this.#timers.add(timer);
    try {
      await this.#connected;
      return await this.#inner.send(EXCHANGES[api](request));
    } catch (error) {
      if (refusalOf(error)) throw error;
      // A host with several addresses fails with a code and no message.
      this.close((error as NodeJS.ErrnoException).code ?? messageOf(error));
      throw this.#failure ?? error;
    } finally {
      clearTimeout(timer);
      this.#timers.delete(timer);
    }
  }

  /** Rejects the requests in flight, where kafkajs's `disconnect` would wait for them. */
  close(reason: string): void {
    this.#failure ??= new Error(`${this.#name}: ${reason}`);
    this.#socket?.destroy(this.#failure);
  }
}

function loggerFor(log: Logger): object {
  const debug = (message: string, fields: object): void => log.debug({ kafkajs: fields }, message);
  // Its own debug level prints every request and response.
  const logger = {
    error: debug,
    warn: debug,
    info: debug,
    debug: (): void => {},
    namespace: (): object => logger,
  };
  return logger;
}

type ExchangeFor<Request> = (request: Request) => Exchange;

const unchecked = (decoded: unknown): unknown => decoded;

/** Kafka 4 accepts all these versions, so none is negotiated. */
const EXCHANGES: { [Name in Api]: ExchangeFor<RequestOf<Name>> } = {
  Metadata: ({ topic }) => ({
    request: { apiName: "Metadata", apiKey: 3, apiVersion: 12, encode: () => encodeMetadata(topic) },
    response: { decode: decodeMetadata, parse: unchecked },
  }),
  GroupCoordinator: stock("GroupCoordinator", 2),
  Fetch: stock("Fetch", 11, { decode: decodeFetch, parse: unchecked }),
  Produce: (produce) => {
    const { request, response } = stock("Produce", 7, { parse: unchecked })({});
    return { request: { ...request, encode: () => encodeProduce(produce) }, response };
  },
  ListOffsets: stock("ListOffsets", 3, { parse: unchecked }),
  DeleteRecords: stock("DeleteRecords", 1),
  JoinGroup: stock("JoinGroup", 5, { parse: unchecked }),
  SyncGroup: stock("SyncGroup", 3),
  Heartbeat: stock("Heartbeat", 3),
  LeaveGroup: stock("LeaveGroup", 3),
  OffsetCommit: stock("OffsetCommit", 5, { parse: unchecked }),
  OffsetFetch: stock("OffsetFetch", 4),
  DescribeGroups: stock("DescribeGroups", 2),
  InitProducerId: stock("InitProducerId", 1),
  AddPartitionsToTxn: stock("AddPartitionsToTxn", 1),
  EndTxn: stock("EndTxn", 1),
  CreateTopics: stock("CreateTopics", 3, { parse: unchecked }),
  DescribeConfigs: stock("DescribeConfigs", 2),
};

/** kafkajs's own codec. Its `parse` throws at the first error code; where that is replaced, the caller checks. */
function stock(api: Api, version: number, changes?: Partial<Exchange["response"]>): ExchangeFor<object> {
  const build = protocol.requests[api].protocol({ version });
  return (fields) => {
    const { request, response } = build(fields);
    return { request, response: { ...response, ...changes } };
  };
}

/** kafkajs stops at Metadata v6, which has no topic ids. */
function encodeMetadata(topic: string): Encoder {
  return new Encoder()
    .writeUVarInt(0) // the header's tagged fields
    .writeUVarInt(2) // an array of one
    .writeBuffer(Buffer.alloc(16)) // by name, not by id
    .writeUVarIntString(topic)
    .writeUVarInt(0)
    .writeBoolean(false) // never create it
    .writeBoolean(false) // no list of authorized operations
    .writeUVarInt(0);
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
  if (errorCode === UNKNOWN_TOPIC_OR_PARTITION) return { brokers: [...brokers.values()], topic: undefined };
  check(errorCode);
  decoder.readUVarIntString(); // name
  const id = decoder.readBytes(16)?.toString("base64url") ?? "";
  decoder.forward(1); // is internal
  const leaders: (Address | undefined)[] = [];
  decoder.readUVarIntArray(() => {
    decoder.forward(2); // an error code, for a missing leader
    const partition = decoder.readInt32();
    leaders[partition] = brokers.get(decoder.readInt32());
    decoder.forward(4); // leader epoch
    for (let list = 0; list < 3; list++) decoder.readUVarIntArray(() => decoder.readInt32()); // replicas
    decoder.readTaggedFields();
  });
  return { brokers: [...brokers.values()], topic: { id, leaders } };
}

/** The answer to a fetch of one partition, with its batches left where they are. */
function decodeFetch(bytes: Buffer): Fetched & { clientSideThrottleTime: number } {
  const decoder = new Decoder(bytes);
  const clientSideThrottleTime = decoder.readInt32();
  check(decoder.readInt16());
  decoder.forward(4); // session id
  // A throttled fetch has no topics.
  if (decoder.readInt32() === 0) return { clientSideThrottleTime, aborted: [], bytes: Buffer.alloc(0) };
  decoder.readString(); // topic
  decoder.forward(4 + 4); // an array of one, partition
  check(decoder.readInt16());
  decoder.forward(3 * 8); // high watermark, last stable offset, log start offset
  const aborted = decoder.readArray(() => ({
    producerId: decoder.readInt64(),
    firstOffset: Number(decoder.readInt64()),
  }));
  decoder.forward(4); // preferred read replica
  return { clientSideThrottleTime, aborted, bytes: decoder.readBytes() ?? Buffer.alloc(0) };
}

/** Takes finished batches: kafkajs would copy each record several times, and checksum it in JavaScript. */
function encodeProduce({ transactionalId, topic, batches }: Produce): Encoder {
  const encoder = new Encoder()
    .writeString(transactionalId)
    .writeInt16(-1) // acks from all replicas in sync
    .writeInt32(REPLICATION_TIMEOUT_MS)
    .writeInt32(1)
    .writeString(topic)
    .writeInt32(batches.length);
  for (const { partition, bytes } of batches) encoder.writeInt32(partition).writeBytes(bytes);
  return encoder;
}
