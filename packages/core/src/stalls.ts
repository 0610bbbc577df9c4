import type { Logger } from "./ports/logger.ts";

/** A failure that is logged for less time than this is routine, like a leader change. */
const LASTS_MS_MIN = 3000;
/** Only a stall that was logged this recently is newly listed, so that a past outage isn't announced afterwards. */
const RECENT_MS = 2000;
/** Longer than any retry and any throttled logger takes to log a stall again. */
const ENDED_AFTER_MS = 15_000;
const STALLS_MAX = 10;
const TEXT_CHARS_MAX = 500;
/** The log fields that say whose work has stalled. */
const OWNERS = ["source", "dedupe", "peer", "output"] as const;

type Fields = Partial<Record<(typeof OWNERS)[number] | "reason", string>> & { stalled?: boolean };

interface Stall {
  readonly text: string;
  readonly firstAt: number;
  lastAt: number;
  isListed: boolean;
}

/**
 * A logger that remembers what keeps this process from making progress, for status to show. Work that waits and
 * retries logs each failure with `stalled: true`, and its stall has ended once those lines stop.
 */
export class Stalls implements Logger {
  readonly #log: Logger;
  readonly #stalls = new Map<string, Stall>();

  constructor(log: Logger) {
    this.#log = log;
  }

  readonly debug = this.#method("debug");
  readonly info = this.#method("info");
  readonly warn = this.#method("warn");
  readonly error = this.#method("error");

  /** The texts don't change while the same stalls last. */
  list(): string[] {
    const now = performance.now();
    this.#forgetEnded(now);
    const stalls = [...this.#stalls.values()];
    for (const stall of stalls)
      stall.isListed ||= stall.lastAt - stall.firstAt >= LASTS_MS_MIN && now - stall.lastAt < RECENT_MS;
    return stalls.filter(({ isListed }) => isListed).map(({ text }) => text);
  }

  #method(level: keyof Logger): Logger["warn"] {
    return (fields: Fields, message) => {
      if (fields.stalled) this.#note(fields, message);
      this.#log[level](fields, message);
    };
  }

  #note(fields: Fields, message: string): void {
    const now = performance.now();
    const owners = OWNERS.flatMap((kind) => (fields[kind] ? `${kind} ${fields[kind]}` : []));
    const text = [...owners, message, ...(fields.reason ? [fields.reason] : [])].join(": ");
    // One cause often stalls many partitions, whose lines differ only in their numbers.
    const key = text.replace(/\b\d+\b/g, "");
    this.#forgetEnded(now);
    const known = this.#stalls.get(key);
    if (known) known.lastAt = now;
    else if (this.#stalls.size < STALLS_MAX)
      this.#stalls.set(key, {
        text: text.slice(0, TEXT_CHARS_MAX),
        firstAt: now,
        lastAt: now,
        isListed: false,
      });
  }

  #forgetEnded(now: number): void {
    for (const [key, { lastAt }] of this.#stalls) if (now - lastAt > ENDED_AFTER_MS) this.#stalls.delete(key);
  }
}
