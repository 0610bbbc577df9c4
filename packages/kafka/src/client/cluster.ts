import { setMaxListeners } from "node:events";
import { type Logger, SketchdError } from "@sketchd/core";
import type { Address, Broker } from "./messages.ts";
import { Security, type SecuritySettings } from "./security.ts";
import { Throttles } from "./throttles.ts";

const WARN_EVERY_MS = 30_000;

interface ClusterSettings extends SecuritySettings {
  readonly prefix?: string;
  readonly rack?: string | undefined;
}

/** What all clients of one Kafka cluster share: the brokers, the security settings, the logger and a close signal. */
export class Cluster {
  readonly log: Logger;
  readonly security: Security;
  /** Whether the cluster is another region's. A peer's failures never stop this process. */
  readonly isPeer: boolean;
  readonly seeds: readonly Address[];
  /** The prefix of sketchd's own topics in this cluster. */
  readonly prefix: string;
  /** This process's rack, or empty. */
  readonly rack: string;
  readonly throttles = new Throttles();
  readonly #closing = new AbortController();
  readonly #warnedAt = new Map<string, number>();
  #brokers: readonly (Address & Partial<Broker>)[];
  #metadataBroker: Address;

  constructor(brokers: readonly string[], log: Logger, settings: ClusterSettings = {}, peer?: string) {
    this.isPeer = peer !== undefined;
    this.security = new Security(settings, this.isPeer ? `peers.${peer}` : "kafka", log, this.closed);
    const setting = `${this.security.section}.brokers`;
    this.log = log;
    this.prefix = settings.prefix ?? "";
    this.rack = settings.rack ?? "";
    this.seeds = this.#brokers = brokers.map((broker) => parseAddress(broker, setting));
    if (!this.seeds[0])
      throw new SketchdError("bad_config", `${setting} is empty; list at least one host:port`);
    this.#metadataBroker = this.seeds[0];
    setMaxListeners(0, this.closed);
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  /** The broker that gets the requests which any broker can answer, such as Metadata. */
  get metadataBroker(): Address {
    return this.#metadataBroker;
  }

  /** Records a broker that responded, and the brokers that it listed. The seeds stay, in case all of those move. */
  updateBrokers(responder: Address, brokers: readonly Broker[]): void {
    this.#metadataBroker = responder;
    this.#brokers = [...new Map([...this.seeds, ...brokers].map((one) => [nameOf(one), one])).values()];
  }

  brokerWithId(id: number): Address | undefined {
    return this.#brokers.find((broker) => broker.id === id);
  }

  /** Moves on to the next metadata broker, unless another client that saw this one fail already has. */
  markFailed(broker: Address): void {
    if (nameOf(broker) !== nameOf(this.#metadataBroker)) return;
    const index = this.#brokers.findIndex((one) => nameOf(one) === nameOf(broker));
    this.#metadataBroker = this.#brokers[(index + 1) % this.#brokers.length] ?? broker;
  }

  /** Warns of each `subject` at most once every `WARN_EVERY_MS`. The lines between are logged for debugging. */
  warn(subject: string, detail: string, fields: { stalled?: true } = {}): void {
    const now = performance.now();
    const isRepeat = now - (this.#warnedAt.get(subject) ?? -Infinity) < WARN_EVERY_MS;
    if (!isRepeat) this.#warnedAt.set(subject, now);
    this.log[isRepeat ? "debug" : "warn"](fields, `${subject}: ${detail}`);
  }

  /** Warns of a failure that stops progress. Status shows it for as long as it is repeated. */
  stall(subject: string, detail: string): void {
    this.warn(subject, detail, { stalled: true });
  }

  close(): void {
    this.#closing.abort();
  }
}

export function nameOf({ host, port }: Address): string {
  return `${host}:${port}`;
}

function parseAddress(broker: string, setting: string): Address {
  const [, ipv6, name, digits] = /^(?:\[(.+)\]|([^\s:/]+)):(\d+)$/.exec(broker) ?? [];
  const host = ipv6 ?? name;
  const port = Number(digits);
  if (host && port > 0 && port < 65_536) return { host, port };
  throw new SketchdError("bad_config", `${setting} has ${JSON.stringify(broker)}; write it as host:port`);
}
