import { canRetry, SketchdError } from "@sketchd/core";
import type { Locations } from "./locations.ts";

/** Stands for this process's own standby, among the mergers' URLs. */
export const LOCAL = "this process";
/** How long a merger that has failed a shard's read, or was slow, is asked last. */
const AVOID_MS = 1000;
/** While a read waits for a silent merger, those that refused it are asked again after this long. */
const ASK_AGAIN_MS = 250;

/** Makes one attempt at a read. It calls `onSlow` if the merger is silent or is restoring, but not if it is just busy. */
export type Ask<Result> = (merger: string, onSlow: () => void) => Promise<Result>;

/**
 * Chooses the merger that answers a read: the owner, and otherwise a standby. A standby catches up before it answers,
 * so the choice never changes what an answer includes. A slow call is not cancelled, and the first answer wins.
 */
export class Failover {
  readonly #locations: Locations;
  readonly #hasLocalStandby: (shard: number) => boolean;
  /** By shard: the mergers that are asked last, and until when. */
  readonly #avoided: Map<string, number>[] = [];

  constructor(locations: Locations, hasLocalStandby: (shard: number) => boolean) {
    this.#locations = locations;
    this.#hasLocalStandby = hasLocalStandby;
  }

  /** Rejects with `unavailable` once each of the shard's mergers has failed. Other errors are passed on at once. */
  read<Result>(shard: number, ask: Ask<Result>): Promise<Result> {
    this.#locations.refreshIfOld();
    const [asked, failed] = [new Set<string>(), new Map<string, string>()];
    let [pending, isSettled] = [0, false];
    let askingAgain: NodeJS.Timeout | undefined;

    return new Promise<Result>((resolve, reject) => {
      const askNext = async (): Promise<void> => {
        let [merger, lookUpFailure] = [this.#choose(shard, asked), ""];
        if (!merger) {
          pending++;
          lookUpFailure = await this.#locations.refresh();
          pending--;
          merger = this.#choose(shard, asked);
        }
        if (isSettled) return;
        if (merger) return call(merger).catch(reject);
        if (pending === 0) reject(unavailable(shard, failed, lookUpFailure));
        else if (failed.size > 0) askingAgain ??= setTimeout(askAgain, ASK_AGAIN_MS);
      };
      const askAgain = (): void => {
        askingAgain = undefined;
        for (const merger of failed.keys()) asked.delete(merger);
        void askNext();
      };
      const moveOn = (from: string): void => {
        this.#avoid(shard, from);
        if (!isSettled) void askNext();
      };
      const call = async (merger: string): Promise<void> => {
        asked.add(merger);
        failed.delete(merger);
        pending++;
        try {
          resolve(await ask(merger, () => moveOn(merger)));
        } catch (error) {
          if (!canRetry(error)) throw error;
          pending--;
          failed.set(merger, error.message);
          moveOn(merger);
        }
      };
      void askNext();
    }).finally(() => {
      isSettled = true;
      clearTimeout(askingAgain);
    });
  }

  /** Asks just this merger. Resolves with undefined if it fails, or if it is slow and the shard has another. */
  readAt<Result>(shard: number, merger: string, ask: Ask<Result>): Promise<Result | undefined> {
    return new Promise((resolve, reject) => {
      const onSlow = (): void => {
        this.#avoid(shard, merger);
        if (this.#choose(shard, new Set([merger]))) resolve(undefined);
      };
      ask(merger, onSlow).then(resolve, (error: Error) => {
        if (!canRetry(error)) return reject(error);
        this.#avoid(shard, merger);
        resolve(undefined);
      });
    });
  }

  #choose(shard: number, asked: ReadonlySet<string>): string | undefined {
    const { owner, standbys } = this.#locations.of(shard);
    const all = [...(owner ? [owner] : []), ...(this.#hasLocalStandby(shard) ? [LOCAL] : []), ...standbys];
    const left = all.filter((merger) => !asked.has(merger));
    const [avoided, now] = [this.#avoided[shard], performance.now()];
    return left.find((merger) => (avoided?.get(merger) ?? 0) <= now) ?? left[0];
  }

  #avoid(shard: number, merger: string): void {
    const [avoided, now] = [(this.#avoided[shard] ??= new Map<string, number>()), performance.now()];
    for (const [each, until] of avoided) if (until <= now) avoided.delete(each);
    // The shard may have moved.
    if (!avoided.has(merger)) void this.#locations.refresh();
    avoided.set(merger, now + AVOID_MS);
  }
}

function unavailable(
  shard: number,
  failed: ReadonlyMap<string, string>,
  lookUpFailure: string,
): SketchdError {
  const reasons = Array.from(failed, ([merger, reason]) => `${merger}: ${reason}`).join("; ");
  const problem = `shard ${shard} is unavailable: ${reasons || "no merger owns it"}${lookUpFailure}`;
  return new SketchdError("unavailable", problem);
}
