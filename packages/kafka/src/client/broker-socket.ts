// Kafka's framing. A request or a response is a 32-bit size, and then that many bytes:
//
//   request    API key | API version | correlation id | client id | body
//   response   correlation id | body
import type { Socket } from "node:net";
import { onAbort, ReplyTimeout } from "@sketchd/async";
import { BrokerMismatch } from "./errors.ts";
import type { Address } from "./messages.ts";
import type { Security } from "./security.ts";

const CONNECT_TIMEOUT_MS = 3000;
const CLIENT_ID = "sketchd";
const HEADER_BYTES = 4 + 2 + 2 + 4 + 2 + CLIENT_ID.length;
/** Another protocol's text, misread as a size, exceeds this limit. */
const RESPONSE_BYTES_MAX = 2 ** 29;

interface Waiter<Result> {
  resolve(result: Result): void;
  reject(error: Error): void;
}

/**
 * A socket to one broker, which is never reopened. kafkajs's socket copies what it sends three times, and joins the
 * chunks that it receives. Here the operating system reads each response straight into a buffer of its own.
 */
export class BrokerSocket {
  readonly connected: Promise<void>;
  readonly #name: string;
  readonly #security: Security;
  readonly #onBytes: () => void;
  readonly #socket: Socket;
  /** The requests that await a response, by correlation id. */
  readonly #inFlight = new Map<number, Waiter<Buffer>>();
  #connecting!: Waiter<void>;
  #correlationId = 0;
  #failure: Error | undefined;
  #responses = 0;
  readonly #size = Buffer.alloc(4);
  /** The buffer that is being read into: either `#size` or a response. */
  #filling = this.#size;
  #filled = 0;

  /** `signal` closes the socket. `onBytes` is called whenever bytes arrive. */
  constructor(address: Address, security: Security, signal: AbortSignal, onBytes: () => void) {
    this.#name = `${address.host}:${address.port}`;
    this.#security = security;
    this.#onBytes = onBytes;
    const timer = new ReplyTimeout(CONNECT_TIMEOUT_MS, () => this.close(new Error("Connection timeout")));
    this.connected = new Promise<void>((resolve, reject) => (this.#connecting = { resolve, reject })).finally(
      () => timer.clear(),
    );
    const reading = {
      buffer: (): Buffer => this.#filling.subarray(this.#filled),
      callback: (count: number): boolean => (this.#receive(count), true),
    };
    this.#socket = security
      .open(address, reading, () => this.#connecting.resolve())
      .on("end", () => this.#ended())
      .on("error", (error) => this.#ended(error));
    const stopListening = onAbort([signal], () => this.close(new Error("the connection was closed")));
    this.#socket.on("close", stopListening);
  }

  get isOpen(): boolean {
    return !this.#failure;
  }

  /** Resolves with the response's body, which shares its memory with nothing. */
  exchange(apiKey: number, apiVersion: number, body: readonly Buffer[]): Promise<Buffer> {
    if (this.#failure) return Promise.reject(this.#failure);
    const id = (this.#correlationId = (this.#correlationId + 1) % 2 ** 31);
    const header = Buffer.allocUnsafe(HEADER_BYTES);
    let at = header.writeInt32BE(body.reduce((size, part) => size + part.length, HEADER_BYTES - 4));
    at = header.writeInt16BE(apiKey, at);
    at = header.writeInt16BE(apiVersion, at);
    at = header.writeInt32BE(id, at);
    header.write(CLIENT_ID, header.writeInt16BE(CLIENT_ID.length, at));

    this.#socket.cork();
    for (const part of [header, ...body]) this.#socket.write(part);
    this.#socket.uncork();
    return new Promise((resolve, reject) => this.#inFlight.set(id, { resolve, reject }));
  }

  /** Rejects all pending requests. Returns the socket's failure, which is the first reason that it was closed with. */
  close(reason: Error): Error {
    const Failure = reason instanceof BrokerMismatch ? BrokerMismatch : Error;
    this.#failure ??= new Failure(`${this.#name}: ${reason.message}`);
    this.#socket.destroy();
    for (const waiter of [this.#connecting, ...this.#inFlight.values()]) waiter.reject(this.#failure);
    this.#inFlight.clear();
    return this.#failure;
  }

  #receive(count: number): void {
    this.#onBytes();
    const bytes = this.#filling;
    if ((this.#filled += count) < bytes.length) return;
    [this.#filling, this.#filled] = [this.#size, 0];
    if (bytes === this.#size) return this.#beginResponse();

    const id = bytes.readInt32BE();
    const waiter = this.#inFlight.get(id);
    this.#inFlight.delete(id);
    if (waiter) waiter.resolve(bytes.subarray(4));
    else this.close(new Error("it answered a request that was not sent"));
  }

  #beginResponse(): void {
    const size = this.#size.readUInt32BE();
    const mismatch = this.#responses++ > 0 ? undefined : this.#security.checkFirstBytes(this.#size);
    if (mismatch) this.close(mismatch);
    else if (size < 4 || size > RESPONSE_BYTES_MAX) this.close(new Error("its answer is not Kafka's"));
    else this.#filling = Buffer.allocUnsafeSlow(size);
  }

  #ended(error?: NodeJS.ErrnoException): void {
    const { sasl, section } = this.#security;
    // The first request is ApiVersions, which a broker answers even on a port that needs a login.
    if (this.#responses === 1 && !sasl)
      this.close(new Error(`it hung up without answering; if the port needs SASL, set ${section}.sasl`));
    const explained = this.#responses > 0 ? undefined : this.#security.explain(this.#socket, error);
    // A host with several addresses fails with a code and no message.
    this.close(explained ?? new Error(error ? (error.code ?? error.message) : "Closed connection"));
  }
}
