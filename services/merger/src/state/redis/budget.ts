// The memory budget for large Redis filters. It is checked before a write is logged, so a replay refuses nothing.
import { Notifier } from "@sketchd/async";
import { pb } from "@sketchd/proto";
import { LAYER_BYTES_MAX } from "@sketchd/sketch";
import type { Value } from "./commands.ts";

const { Verb } = pb.KeyCommand;
const MiB = 1024 * 1024;

/** A filter over this size stays in memory: reading it back for a lookup would take too long. */
export const PAGED_BYTES_MAX = 256 * 1024;
const BUDGET_BYTES = 512 * MiB;

/** The decision on the first commands of a batch. The remaining commands must wait for the next batch. */
interface Admission {
  readonly isRefused: readonly boolean[];
  /** Call once the admitted commands have been applied. */
  release(): void;
}

/** All shards of a process share one budget. */
export class FilterBudget {
  readonly keyspaces = new Set<{ readonly largeBytes: number }>();
  readonly #bytesMax: number;
  readonly #notifier = new Notifier();
  /** The memory that the batches in flight may still take. */
  #reserved = 0;

  constructor(bytesMax = BUDGET_BYTES) {
    this.#bytesMax = bytesMax;
  }

  /** Only memory in use is a reason to refuse. Growth that is merely possible makes later commands wait. */
  async admit(growths: readonly number[]): Promise<Admission> {
    const mustWait = (): boolean => this.#room() > 0 && this.#room() <= this.#reserved;
    while (growths[0]! > 0 && mustWait()) await this.#notifier.until(() => !mustWait());
    const room = this.#room();
    const isRefused: boolean[] = [];
    let taken = 0;
    for (const growth of growths) {
      if (growth > 0 && room > 0) {
        if (room <= this.#reserved + taken) break;
        taken += growth;
      }
      isRefused.push(growth > 0 && room <= 0);
    }
    this.#reserved += taken;
    const release = (): void => {
      this.#reserved -= taken;
      this.#notifier.notify();
    };
    return { isRefused, release };
  }

  #room(): number {
    let room = this.#bytesMax;
    for (const { largeBytes } of this.keyspaces) room -= largeBytes;
    return room;
  }
}

export function feedsFilter({ verb }: pb.KeyCommand): boolean {
  return verb === Verb.BLOOM_ADD || verb === Verb.BLOOM_RESERVE;
}

/** An upper estimate of how much the commands of one batch grow one key. */
export class GrowthEstimate {
  readonly #bytes: number;
  /** A command may delete the key, and the next recreate it, so the most demanding options count. */
  #capacity: number;
  #errorRate: number;
  #items = 0;
  #growth = 0;

  constructor(value: Value | undefined) {
    const found = value?.kind === pb.KeyKind.BLOOM ? value : undefined;
    this.#bytes = found?.sketch.byteLength ?? 0;
    this.#capacity = found?.filter.capacity ?? 0;
    this.#errorRate = found?.filter.errorRate ?? 1;
  }

  /** The bytes that this command may add to those of the earlier ones, or 0 if the filter is sure to stay small. */
  growthBy({ filter, data }: pb.KeyCommand): number {
    this.#capacity = Math.max(this.#capacity, filter?.capacity ?? 0);
    this.#errorRate = Math.min(this.#errorRate, filter?.errorRate ?? 1);
    this.#items += data.length / 8;
    // Over twice a classic filter's size, to cover blocking, headroom and a layer's share of the error rate.
    const itemBytes = 2 - 0.4 * Math.log2(this.#errorRate);
    const firstLayer = Math.min(this.#capacity * itemBytes, LAYER_BYTES_MAX.first);
    const nextLayer = Math.min(2 * this.#bytes, LAYER_BYTES_MAX.any);
    const growth = Math.ceil(Math.max(firstLayer, nextLayer) + 2 * this.#items * itemBytes);
    if (this.#bytes + growth <= PAGED_BYTES_MAX) return 0;
    const more = Math.max(growth - this.#growth, 1);
    this.#growth = growth;
    return more;
  }
}
