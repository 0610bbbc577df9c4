// A connection that takes its SASL authenticators and most protocol codecs from kafkajs.
//
// kafkajs's consumer, producer and admin client are not used. They retry on timers that nothing can cancel, rejoin
// groups and renew producer epochs on their own, and build an object for every record that they fetch.
import { ReplyTimeout } from "@sketchd/async";
import { type Logger, messageOf } from "@sketchd/core";
import assignerProtocol from "kafkajs/src/consumer/assignerProtocol.js";
import protocol, { type Exchange } from "kafkajs/src/protocol/requests/index.js";
import { BrokerSocket } from "./broker-socket.ts";
import { encodeProduce, fetch, listOffsets, metadata, offsetForLeaderEpoch } from "./codecs.ts";
import { BrokerMismatch, ERRORS, KafkaError } from "./errors.ts";
import { logIn } from "./login.ts";
import type { Address, Api, RequestOf, ResponseOf, VersionRange } from "./messages.ts";
import type { Security } from "./security.ts";
import { tooOld, versionMismatch } from "./versions.ts";

export const { MemberAssignment, MemberMetadata } = assignerProtocol;

interface ConnectionOptions {
  readonly security: Security;
  readonly log: Logger;
  /** Closes the connection. */
  readonly signal: AbortSignal;
  readonly onThrottle: (api: Api, throttleMs: number) => void;
}

/** An authenticated connection to one broker. A broken connection is never reopened. */
export class Connection {
  readonly #socket: BrokerSocket;
  readonly #onThrottle: ConnectionOptions["onThrottle"];
  readonly #ready: Promise<unknown>;
  /** The timeouts of the requests in flight. Any received byte restarts them, so a large fetch survives a slow link. */
  readonly #timers = new Set<ReplyTimeout>();
  /** Undefined until the broker has answered ApiVersions. */
  #versions: readonly VersionRange[] | undefined;
  #usableUntil = Infinity;
  /** A broker that throttles a connection reads nothing from it until then. */
  #mutedUntil = -Infinity;
  #isRetired = false;

  constructor(address: Address, options: ConnectionOptions) {
    const { security, log, signal } = options;
    this.#onThrottle = options.onThrottle;
    this.#socket = new BrokerSocket(address, security, signal, () =>
      this.#timers.forEach((timer) => timer.restart()),
    );
    this.#ready = this.#socket.connected.then(async () => {
      this.#versions = await this.#askVersions();
      const login = { address, security, log, signal, exchange: this.#exchange.bind(this) };
      this.#usableUntil = await logIn(login).catch((error: unknown) => {
        throw error instanceof BrokerMismatch ? this.#socket.close(error) : error;
      });
    });
  }

  get usable(): boolean {
    return this.#socket.isOpen && performance.now() < this.#usableUntil;
  }

  async send<Name extends Api>(
    api: Name,
    request: RequestOf<Name>,
    timeoutMs: number,
  ): Promise<ResponseOf<Name>> {
    const timeOut = (): void => {
      if (performance.now() < this.#mutedUntil + timeoutMs) timer.restart();
      else this.#socket.close(new Error(`no answer in ${timeoutMs / 1000} s`));
    };
    const timer = new ReplyTimeout(timeoutMs, timeOut);
    this.#timers.add(timer);
    try {
      await this.#ready;
      return await this.#exchange(api, request);
    } catch (error) {
      if (isProtocolError(error)) throw new KafkaError(error);
      throw this.#socket.close(error instanceof BrokerMismatch ? error : new Error(messageOf(error)));
    } finally {
      timer.clear();
      this.#timers.delete(timer);
      if (this.#isRetired) this.retire();
    }
  }

  /** Closes the connection once the requests in flight have their responses. */
  retire(): void {
    this.#isRetired = true;
    if (this.#timers.size === 0) this.#socket.close(new Error("the connection was replaced"));
  }

  async #askVersions(): Promise<VersionRange[]> {
    try {
      return (await this.#exchange("ApiVersions", {})).apiVersions;
    } catch (error) {
      const isOld = isProtocolError(error) && error.code === ERRORS.UNSUPPORTED_VERSION;
      throw this.#socket.close(
        isOld ? tooOld("it lacks version 2 of the ApiVersions API") : new Error(messageOf(error)),
      );
    }
  }

  async #exchange<Name extends Api>(api: Name, fields: RequestOf<Name>): Promise<ResponseOf<Name>> {
    const { request, response } = EXCHANGES[api](fields);
    const mismatch = this.#versions && versionMismatch(this.#versions, api, request);
    if (mismatch) throw mismatch;
    const encoded = await request.encode();
    const body = Array.isArray(encoded) ? encoded : [encoded.buffer];
    const bytes = await this.#socket.exchange(request.apiKey, request.apiVersion, body);
    const decoded = await response.decode(bytes);
    const { clientSideThrottleTime = 0 } = decoded as { clientSideThrottleTime?: number };
    if (clientSideThrottleTime > 0) {
      this.#mutedUntil = performance.now() + clientSideThrottleTime;
      this.#onThrottle(api, clientSideThrottleTime);
    }
    return response.parse(decoded);
  }
}

/** An error code from a broker, whether kafkajs's codecs threw it or sketchd's own did. */
function isProtocolError(error: unknown): error is Error & { code: number; type: string } {
  return error instanceof Error && "type" in error;
}

type ExchangeFor<Request> = (request: Request) => Exchange;

const unchecked = (decoded: unknown): unknown => decoded;

/** Every Kafka from 3.1 to 4.4 takes these versions, so each request has only one. */
const EXCHANGES: { [Name in Api]: ExchangeFor<RequestOf<Name>> } = {
  ApiVersions: kafkajsCodec("ApiVersions", 2),
  SaslHandshake: kafkajsCodec("SaslHandshake", 1, { parse: unchecked }),
  SaslAuthenticate: kafkajsCodec("SaslAuthenticate", 1, { parse: unchecked }),
  Metadata: metadata,
  GroupCoordinator: kafkajsCodec("GroupCoordinator", 2),
  Fetch: fetch,
  Produce: (produce) => {
    const { request, response } = kafkajsCodec("Produce", 7, { parse: unchecked })({});
    return { request: { ...request, encode: () => encodeProduce(produce) }, response };
  },
  ListOffsets: listOffsets,
  OffsetForLeaderEpoch: offsetForLeaderEpoch,
  DeleteRecords: kafkajsCodec("DeleteRecords", 1, { parse: unchecked }),
  JoinGroup: kafkajsCodec("JoinGroup", 5, { parse: unchecked }),
  SyncGroup: kafkajsCodec("SyncGroup", 3),
  Heartbeat: kafkajsCodec("Heartbeat", 3),
  LeaveGroup: kafkajsCodec("LeaveGroup", 3),
  OffsetCommit: kafkajsCodec("OffsetCommit", 5, { parse: unchecked }),
  OffsetFetch: kafkajsCodec("OffsetFetch", 4),
  DescribeGroups: kafkajsCodec("DescribeGroups", 2),
  InitProducerId: kafkajsCodec("InitProducerId", 1),
  AddPartitionsToTxn: kafkajsCodec("AddPartitionsToTxn", 1),
  EndTxn: kafkajsCodec("EndTxn", 1),
  CreateTopics: kafkajsCodec("CreateTopics", 3, { parse: unchecked }),
  DescribeConfigs: kafkajsCodec("DescribeConfigs", 2),
};

/** kafkajs's `parse` throws at the first error code. Where `changes` replaces it, the caller checks the codes. */
function kafkajsCodec(
  api: Api,
  version: number,
  changes?: Partial<Exchange["response"]>,
): ExchangeFor<object> {
  const build = protocol.requests[api].protocol({ version });
  return (fields) => {
    const { request, response } = build(fields);
    return { request, response: { ...response, ...changes } };
  };
}
