// Bearer tokens for OAUTHBEARER logins, and their renewal.
import { onAbort, singleFlight, withTimeout } from "@sketchd/async";
import { type Logger, messageOf } from "@sketchd/core";

/** Shorter than a request's timeout, so that the error blames the issuer and not the broker. */
const WAIT_MS = 4000;
const ISSUE_TIMEOUT_MS = 15_000;
/** The bounds of the time between two requests to the issuer. The upper one keeps a timer from overflowing. */
const PAUSE_MS = { least: 1000, most: 12 * 3_600_000 };
const RETRY_MS_MAX = 30_000;
/** A broker may refuse every token, and issuers limit or bill their requests. */
const REFUSED_PAUSE_MS = 10_000;

/** The tokens of one cluster. */
export interface Tokens {
  /** The setting that the tokens come from, for errors. */
  readonly setting: string;
  get(): Promise<string>;
  /** A broker has refused a token. */
  onRefused?(token: string): void;
}

export interface Token {
  readonly value: string;
  /** By `Date.now`. */
  readonly expiresAt: number;
}

export type Issuer = (signal: AbortSignal) => Promise<Token>;

/**
 * Shares one token among a cluster's connections. From its first use, the token is renewed in the background at half
 * of its lifetime. So no login waits for the issuer, and the issuer may be down for the other half.
 */
export class RenewedTokens implements Tokens {
  readonly setting: string;
  readonly #issue: Issuer;
  readonly #log: Logger;
  readonly #closed: AbortSignal;
  #token: Token | undefined;
  #failure: Error | undefined;
  /** When the latest request to the issuer ended, by `performance.now`. */
  #askedAt = -Infinity;
  #timer: NodeJS.Timeout | undefined;

  constructor(setting: string, issue: Issuer, log: Logger, closed: AbortSignal) {
    this.setting = setting;
    this.#issue = issue;
    this.#log = log;
    this.#closed = closed;
    onAbort([closed], () => clearTimeout(this.#timer));
  }

  async get(): Promise<string> {
    if (this.#leftMs() <= 0 && performance.now() - this.#askedAt >= PAUSE_MS.least)
      await withTimeout(WAIT_MS, this.setting, this.#renew());
    if (this.#leftMs() > 0) return this.#token!.value;
    throw this.#failure ?? new Error(`the token from ${this.setting} has already expired`);
  }

  /** The token stays in use until there is another, since other brokers may still take it. */
  onRefused(token: string): void {
    if (token === this.#token?.value && performance.now() - this.#askedAt >= REFUSED_PAUSE_MS)
      void this.#renew();
  }

  #leftMs(): number {
    return (this.#token?.expiresAt ?? 0) - Date.now();
  }

  /** Never rejects. */
  readonly #renew = singleFlight(async (): Promise<void> => {
    clearTimeout(this.#timer);
    try {
      this.#token = await withTimeout(ISSUE_TIMEOUT_MS, this.setting, this.#issue(this.#closed));
      this.#failure = undefined;
    } catch (error) {
      this.#failure = error as Error;
    }
    this.#askedAt = performance.now();
    const leftMs = this.#leftMs();
    // Without a valid token, the logins ask again, and report the failure as their own.
    if (leftMs <= 0 || this.#closed.aborted) return;
    if (this.#failure) {
      const fields = { reason: messageOf(this.#failure), secondsLeft: Math.floor(leftMs / 1000) };
      this.#log.warn(fields, "Can't renew the token for Kafka, and will use the old one until it expires");
    }
    const pauseMs = this.#failure ? Math.min(leftMs / 4, RETRY_MS_MAX) : Math.min(leftMs / 2, PAUSE_MS.most);
    this.#timer = setTimeout(() => void this.#renew(), Math.max(pauseMs, PAUSE_MS.least)).unref();
  });
}

/** Makes another party's error text safe to log: one short line, without anything that may be a token or a key. */
export function redact(text: string): string {
  return text
    .replace(/[\w.~+/=%-]{40,}/g, "…")
    .replace(/[\s\p{Cc}]+/gu, " ")
    .slice(0, 300);
}
