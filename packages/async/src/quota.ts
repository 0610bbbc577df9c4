// Input takes its memory as it arrives, so nothing is set aside for a client that only promises to send. Holders that
// each have a part of what they need could then fill a quota and deadlock. So the oldest holder that doesn't fit may
// *overdraw*: its memory leaves the quota, and it waits no more. A quota thus bounds memory to its size plus one
// request. Work passes through the quotas in one order (bodies, then folds or parsing, then a merger's calls), and a
// later one never waits for an earlier one, within a process or between two.
import { SketchdError } from "@sketchd/core";
import { memory } from "./memory.ts";

/** One read from a socket. A connection holds this much whether or not we take it, so it never waits for a quota. */
export const UNMETERED_BYTES = 64 * 1024;
/** While others wait, a client must move `UNMETERED_BYTES` within this many seconds. */
export const SLOW_SECONDS = 5;
/** How full a quota may get by taking back the memory of an overdraft that is not finished. */
const OVERFILL_MAX = 1.5;

/** The memory that one request or connection holds. */
export interface Grant {
  /** Setting this never waits, so raise it only for memory that has been allocated already. 0 releases the grant. */
  bytes: number;
  /** Set while the holder waits for its client. It is called if the client is too slow while others wait. */
  onSlow: (() => void) | undefined;
  /** Sets `bytes` once they fit, and returns undefined if that is at once. Setting `bytes` to 0 ends the wait. */
  resize(bytes: number): Promise<void> | undefined;
}

interface Holder extends Grant {
  /** The bytes that count against the quota. */
  metered: number;
  wanted: { readonly bytes: number; readonly resolve: () => void } | undefined;
  /** The holder's size a second ago, and for how many seconds it has hardly changed. */
  sampledBytes: number;
  slowSeconds: number;
}

/** A fraction of the process's share for posts, for which holders wait in the order in which they came. */
export class Quota {
  readonly #fraction: number;
  /** The grants that are metered or waiting, oldest first. */
  readonly #holders = new Set<Holder>();
  #overdrawn: Holder | undefined;
  #meteredBytes = 0;
  #waiting = 0;
  #isAdmitting = false;
  #watchdog: NodeJS.Timeout | undefined;

  constructor(fraction: number) {
    this.#fraction = fraction;
  }

  get sizeBytes(): number {
    return Math.floor(memory.shareOf("posts") * this.#fraction);
  }

  open(): Grant {
    const account = memory.open("posts");
    const settle = (): void => this.#settle(holder);
    const holder: Holder = {
      metered: 0,
      wanted: undefined,
      sampledBytes: 0,
      slowSeconds: 0,
      onSlow: undefined,
      get bytes() {
        return account.bytes;
      },
      set bytes(bytes) {
        account.bytes = bytes;
        settle();
      },
      resize: (bytes) => this.#resize(holder, bytes),
    };
    return holder;
  }

  #resize(holder: Holder, bytes: number): Promise<void> | undefined {
    const mayPass = bytes <= Math.max(holder.bytes, UNMETERED_BYTES) || holder === this.#overdrawn;
    if (mayPass || (this.#waiting === 0 && this.#fits(holder, bytes))) return void (holder.bytes = bytes);
    return new Promise((resolve) => {
      holder.wanted = { bytes, resolve };
      this.#holders.add(holder);
      this.#waiting++;
      this.#admit();
    });
  }

  #fits(holder: Holder, bytes: number): boolean {
    return this.#meteredBytes - holder.metered + bytes - UNMETERED_BYTES <= this.sizeBytes;
  }

  #settle(holder: Holder): void {
    if (holder.bytes === 0) this.#endWait(holder);
    const excess = Math.max(holder.bytes - UNMETERED_BYTES, 0);
    if (holder === this.#overdrawn && (excess === 0 || this.#fits(holder, holder.bytes)))
      this.#overdrawn = undefined;
    const metered = holder === this.#overdrawn ? 0 : excess;
    this.#meteredBytes += metered - holder.metered;
    holder.metered = metered;
    if (excess > 0) this.#holders.add(holder);
    else if (!holder.wanted && !this.#holders.delete(holder)) return;
    this.#admit();
  }

  #admit(): void {
    if (this.#isAdmitting) return;
    this.#isAdmitting = true;
    for (const holder of this.#holders) {
      if (this.#waiting === 0) break;
      if (!holder.wanted) continue;
      const { bytes } = holder.wanted;
      if (!this.#fits(holder, bytes)) {
        if (this.#overdrawn) break;
        this.#overdrawn = holder;
      }
      this.#endWait(holder);
      holder.bytes = bytes;
    }
    this.#isAdmitting = false;
    if (this.#waiting > 0) this.#watchdog ??= setInterval(() => this.#dropSlowClients(), 1000).unref();
  }

  #endWait(holder: Holder): void {
    if (!holder.wanted) return;
    holder.wanted.resolve();
    holder.wanted = undefined;
    this.#waiting--;
  }

  /** An overdrawn holder that is waiting for its client goes to the back, or all others would wait for that client. */
  #passOverdraftOn(): void {
    const holder = this.#overdrawn;
    if (!holder?.onSlow || this.#meteredBytes + holder.bytes > OVERFILL_MAX * this.sizeBytes) return;
    this.#overdrawn = undefined;
    this.#holders.delete(holder);
    this.#settle(holder);
  }

  /** Counts ticks and not time, so that a busy event loop makes no client look slow. */
  #dropSlowClients(): void {
    const isContended = this.#waiting > 0;
    if (isContended) this.#passOverdraftOn();
    for (const holder of [...this.#holders]) {
      const hasMoved = Math.abs(holder.bytes - holder.sampledBytes) >= UNMETERED_BYTES;
      const isSlow = isContended && holder.onSlow && !holder.wanted && !hasMoved;
      holder.slowSeconds = isSlow ? holder.slowSeconds + 1 : 0;
      if (!isSlow) holder.sampledBytes = holder.bytes;
      if (holder.slowSeconds >= SLOW_SECONDS) holder.onSlow?.();
    }
    if (isContended) return;
    clearInterval(this.#watchdog);
    this.#watchdog = undefined;
  }
}

/** The quotas leave a quarter of the share for their overdrafts. */
export const quotas = {
  /** The bodies of HTTP requests, and the commands and replies of Redis clients. */
  bodies: new Quota(1 / 4),
  /** Events that are being folded, and their deltas until they are written. */
  folds: new Quota(1 / 4),
  /** What the bodies of lookups and merges are parsed into. */
  parsed: new Quota(1 / 8),
  /** The bodies of calls to this process's merger. */
  calls: new Quota(1 / 8),
} as const;

/** Refuses a request that needs more than the whole share, since it could never be served. */
export function requireRoom(bytes: number, what: string): void {
  if (bytes > memory.shareOf("posts"))
    throw new SketchdError("too_large", memory.describeExcess("posts", what));
}
