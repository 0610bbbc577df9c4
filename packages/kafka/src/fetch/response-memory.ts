import { discard } from "@sketchd/core";
import type { FetchAccount } from "./budget.ts";

/** A reader with less than this share of a response gets a copy, so that it can't keep much more alive than it needs. */
const VIEW_SHARE_MIN = 1 / 8;

/** Records that a reader holds. */
export interface Held {
  readonly bytes: Buffer;
  /** Must be called once. Unless the reader `keeps` views of the bytes, they may be freed at once. */
  release(keeps: boolean): void;
}

/**
 * The buffer of one Fetch response, of which several readers may have views. All of it counts against the account of
 * each, since any of them keeps it alive. The last one frees it.
 */
export class ResponseMemory {
  readonly #parts: readonly Buffer[];
  readonly #size: number;
  readonly #holders = new Map<FetchAccount, { count: number; uncharge: () => void }>();
  #isKept = false;

  /** `parts` are the response's records, partition by partition. */
  constructor(parts: readonly Buffer[]) {
    this.#parts = parts.filter(({ length }) => length > 0);
    this.#size = this.#parts.reduce((sum, { length }) => sum + length, 0);
  }

  hold(bytes: Buffer, account: FetchAccount): Held {
    if (bytes.length <= this.#size * VIEW_SHARE_MIN) return holdCopy(bytes, account);
    const holders = this.#holders.get(account) ?? { count: 0, uncharge: account.charge(this.#size) };
    this.#holders.set(account, holders);
    holders.count++;
    const release = (keeps: boolean): void => {
      this.#isKept ||= keeps;
      if (--holders.count > 0) return;
      this.#holders.delete(account);
      this.freeIfUnused();
      holders.uncharge();
    };
    return { bytes, release };
  }

  freeIfUnused(): void {
    if (this.#holders.size === 0 && !this.#isKept && this.#parts[0]) discard(this.#parts[0]);
  }
}

function holdCopy(view: Buffer, account: FetchAccount): Held {
  const [bytes, uncharge] = [Buffer.from(view), account.charge(view.length)];
  const release = (keeps: boolean): void => {
    if (!keeps) discard(bytes);
    uncharge();
  };
  return { bytes, release };
}
