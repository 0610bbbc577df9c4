// A connection that takes its SASL authenticators and most protocol codecs from kafkajs.
//
// Its consumer, producer and admin client are left out. They retry on timers that nothing can cancel, rejoin
// groups and renew producer epochs unasked, and build an object for every record that they fetch.
import { sleep } from "@sketchd/async";
import { type Logger, messageOf } from "@sketchd/core";
import plain from "kafkajs/src/broker/saslAuthenticator/plain.js";
import scram256 from "kafkajs/src/broker/saslAuthenticator/scram256.js";
import scram512 from "kafkajs/src/broker/saslAuthenticator/scram512.js";
import assignerProtocol from "kafkajs/src/consumer/assignerProtocol.js";
import protocol, { type Exchange } from "kafkajs/src/protocol/requests/index.js";
import { encodeProduce, fetch, listOffsets, metadata, offsetForLeaderEpoch } from "./codecs.ts";
import { check, refusalOf } from "./errors.ts";
import type { Address, Api, RequestOf, ResponseOf } from "./messages.ts";
import { Mismatch, type Sasl, type Security } from "./security.ts";
import { Wire } from "./wire.ts";

export const { MemberAssignment, MemberMetadata } = assignerProtocol;

const UNSUPPORTED_SASL_MECHANISM = 33;
const ILLEGAL_SASL_STATE = 34;
const SASL_AUTHENTICATION_FAILED = 58;

const AUTHENTICATORS = { plain, "scram-sha-256": scram256, "scram-sha-512": scram512 };
/** A broker hangs up on a request that it reads after the SASL session's end. The rest is for those under way. */
const SESSION_SHARE_USED = 0.8;

interface Surroundings {
  readonly security: Security;
  readonly log: Logger;
  /** Closes the connection. */
  readonly signal: AbortSignal;
}

/** Requests to one broker, which answers them one at a time. Once broken it stays so. */
export class Connection {
  readonly #wire: Wire;
  readonly #signal: AbortSignal;
  readonly #ready: Promise<unknown>;
  /** Of the requests in flight. They time silence, so that a slow link can still bring a large fetch. */
  readonly #timers = new Set<NodeJS.Timeout>();
  #usableUntil = Infinity;
  #throttledUntil = 0;
  #isRetired = false;

  constructor(address: Address, surroundings: Surroundings) {
    const { security, signal } = surroundings;
    const { sasl } = security;
    this.#signal = signal;
    this.#wire = new Wire(address, security, signal, () => this.#timers.forEach((timer) => timer.refresh()));
    this.#ready = this.#wire.connected.then(() => sasl && this.#logIn(sasl, address, surroundings));
  }

  get usable(): boolean {
    return this.#wire.isOpen && performance.now() < this.#usableUntil;
  }

  async send<Name extends Api>(
    api: Name,
    request: RequestOf<Name>,
    timeoutMs: number,
  ): Promise<ResponseOf<Name>> {
    // A client over its quota is told how long the broker will ignore it (KIP-219).
    const throttleMs = Math.min(this.#throttledUntil - performance.now(), timeoutMs);
    const timer = setTimeout(
      () => this.#wire.close(new Error(`no answer in ${timeoutMs / 1000} s`)),
      timeoutMs,
    );
    this.#timers.add(timer);
    try {
      await this.#ready;
      if (throttleMs > 0) await sleep(throttleMs, this.#signal);
      return await this.#exchange(api, request);
    } catch (error) {
      throw refusalOf(error) ? error : this.#wire.close(new Error(messageOf(error)));
    } finally {
      clearTimeout(timer);
      this.#timers.delete(timer);
      if (this.#isRetired) this.retire();
    }
  }

  /** Closes it once the requests in flight have their answers. */
  retire(): void {
    this.#isRetired = true;
    if (this.#timers.size === 0) this.#wire.close(new Error("the connection was replaced"));
  }

  async #exchange<Name extends Api>(api: Name, fields: RequestOf<Name>): Promise<ResponseOf<Name>> {
    const { request, response } = EXCHANGES[api](fields);
    const encoded = await request.encode();
    const body = Array.isArray(encoded) ? encoded : [encoded.buffer];
    const decoded = await response.decode(
      await this.#wire.exchange(request.apiKey, request.apiVersion, body),
    );
    const { clientSideThrottleTime = 0 } = decoded as { clientSideThrottleTime?: number };
    if (clientSideThrottleTime > 0) this.#throttledUntil = performance.now() + clientSideThrottleTime;
    return response.parse(decoded);
  }

  /** Once only. Logging in again would have to wait for the requests in flight, so a new connection does that. */
  async #logIn(sasl: Sasl, address: Address, { security, log }: Surroundings): Promise<void> {
    const setting = `${security.section}.sasl`;
    const refuse = (problem: string): never => {
      throw this.#wire.close(new Mismatch(problem));
    };
    const mechanism = sasl.mechanism.toUpperCase();
    const { errorCode, enabledMechanisms } = await this.#exchange("SaslHandshake", { mechanism });
    if (errorCode === ILLEGAL_SASL_STATE) refuse(`the port has no SASL; remove ${setting}`);
    if (errorCode === UNSUPPORTED_SASL_MECHANISM) {
      const offered = enabledMechanisms.join(", ").toLowerCase();
      refuse(`${setting}.mechanism is ${sasl.mechanism}, and the port takes only ${offered}`);
    }
    if (errorCode !== 0) throw new Error(`the SASL handshake failed with error code ${errorCode}`);

    const authenticator = AUTHENTICATORS[sasl.mechanism](sasl)({
      ...address,
      logger: loggerFor(log),
      saslAuthenticate: async ({ request, response }) => {
        const sentAt = performance.now();
        const answer = await this.#exchange("SaslAuthenticate", { authBytes: await request.encode() });
        if (answer.errorCode === SASL_AUTHENTICATION_FAILED)
          refuse(`it refuses the username or password in ${setting} (${mechanism})`);
        check(answer.errorCode);
        const sessionMs = Number(answer.sessionLifetimeMs);
        if (sessionMs > 0) this.#usableUntil = sentAt + SESSION_SHARE_USED * sessionMs;
        return response.parse(await response.decode(answer.authBytes));
      },
    });
    await authenticator.authenticate();
  }
}

function loggerFor(log: Logger): object {
  const debug = (message: string, fields: object): void => log.debug({ kafkajs: fields }, message);
  return { error: debug, warn: debug, info: debug, debug: (): void => {} };
}

type ExchangeFor<Request> = (request: Request) => Exchange;

const unchecked = (decoded: unknown): unknown => decoded;

/** Kafka 4 accepts all these versions, so none is negotiated. */
const EXCHANGES: { [Name in Api]: ExchangeFor<RequestOf<Name>> } = {
  SaslHandshake: stock("SaslHandshake", 1, { parse: unchecked }),
  SaslAuthenticate: stock("SaslAuthenticate", 1, { parse: unchecked }),
  Metadata: metadata,
  GroupCoordinator: stock("GroupCoordinator", 2),
  Fetch: fetch,
  Produce: (produce) => {
    const { request, response } = stock("Produce", 7, { parse: unchecked })({});
    return { request: { ...request, encode: () => encodeProduce(produce) }, response };
  },
  ListOffsets: listOffsets,
  OffsetForLeaderEpoch: offsetForLeaderEpoch,
  DeleteRecords: stock("DeleteRecords", 1, { parse: unchecked }),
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
