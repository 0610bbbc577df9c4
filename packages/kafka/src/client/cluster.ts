import { setMaxListeners } from "node:events";
import { type Logger, SketchdError } from "@sketchd/core";
import type { Address } from "./messages.ts";
import { Security, type SecuritySettings } from "./security.ts";

const WARN_EVERY_MS = 30_000;

/** What a process's clients share: where the brokers are and how to connect, the log, and the signal that ends them all. */
export class Cluster {
  readonly log: Logger;
  readonly security: Security;
  /** Another region's. Nothing about it stops this process. */
  readonly isPeer: boolean;
  readonly seeds: readonly Address[];
  readonly #closing = new AbortController();
  readonly #warnedAt = new Map<string, number>();
  #brokers: readonly Address[];
  #guide: Address;

  constructor(brokers: readonly string[], log: Logger, settings: SecuritySettings = {}, peer?: string) {
    this.isPeer = peer !== undefined;
    this.security = new Security(settings, this.isPeer ? `peers.${peer}` : "kafka");
    const setting = `${this.security.section}.brokers`;
    this.log = log;
    this.seeds = this.#brokers = brokers.map((broker) => parseAddress(broker, setting));
    if (!this.seeds[0])
      throw new SketchdError("bad_config", `${setting} is empty; list at least one host:port`);
    this.#guide = this.seeds[0];
    setMaxListeners(0, this.closed);
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  /** The broker to ask about the others. */
  get guide(): Address {
    return this.#guide;
  }

  /** Notes a broker that answered, and the ones it knows. The seeds stay, in case all of those move. */
  learn(guide: Address, brokers: readonly Address[]): void {
    this.#guide = guide;
    this.#brokers = [...new Map([...brokers, ...this.seeds].map((one) => [nameOf(one), one])).values()];
  }

  /** Turns to the next broker, unless another client that saw this one fail has done so. */
  avoid(broker: Address): void {
    if (nameOf(broker) !== nameOf(this.#guide)) return;
    const index = this.#brokers.findIndex((one) => nameOf(one) === nameOf(broker));
    this.#guide = this.#brokers[(index + 1) % this.#brokers.length] ?? broker;
  }

  /** Logs at most one line for each `subject` in a while. */
  warn(subject: string, detail: string): void {
    const now = performance.now();
    if (now - (this.#warnedAt.get(subject) ?? -Infinity) < WARN_EVERY_MS) return;
    this.#warnedAt.set(subject, now);
    this.log.warn({}, `${subject}: ${detail}`);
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
