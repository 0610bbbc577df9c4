import type { Change, Rows } from "@sketchd/core";
import type { PackedEvent } from "@sketchd/fold";
import { pb } from "@sketchd/proto";
import { INPUT_KEYS, inputKey } from "./rows.ts";

/** What one shard has heard from each source partition. */
export class Inputs {
  readonly #states = new Map<string, pb.InputState>();
  readonly #changed = new Set<string>();

  static async restore(table: Rows): Promise<Inputs> {
    const inputs = new Inputs();
    for await (const page of table.range(...INPUT_KEYS)) {
      for (const [key, value] of page) inputs.#states.set(key, pb.InputState.decode(value));
    }
    return inputs;
  }

  /**
   * Notes the parcel at offset `heard`, and returns those of its events that come for the first time. A router's
   * repeats are told by their offsets, so they are caught with no id, and however late they come.
   */
  admit(parcel: pb.Parcel, events: readonly PackedEvent[], heard: number): PackedEvent[] {
    const input = new pb.Input(parcel.input ?? {});
    const key = inputKey(input);
    const state = this.#states.get(key) ?? new pb.InputState({ partition: input.partition });
    const fresh = events.filter(({ offset }) => offset >= state.next);
    if (fresh.length > 0) state.next = fresh.at(-1)!.offset + 1;
    if (parcel.pace) [state.pace, state.heard] = [parcel.pace, heard];
    this.#states.set(key, state);
    this.#changed.add(key);
    return fresh;
  }

  /** The time of the slowest partition in these regions; 0 while any has yet to be heard from. */
  slowest(regions: readonly string[]): number {
    // The latest last, so that it stands for a partition whose topic was made anew.
    const states = [...this.#states.values()].sort((a, b) => a.heard - b.heard);
    const slowestIn = (region: string): number => {
      const own = states.filter(({ pace }) => pace?.region === region);
      const times = new Map(own.map(({ partition, pace }) => [partition, pace?.idleAt || pace?.time]));
      const length = own.at(-1)?.pace?.partitions ?? 1;
      return Math.min(...Array.from({ length }, (_, partition) => times.get(partition) ?? 0));
    };
    return Math.min(...regions.map(slowestIn));
  }

  takeChanges(): Change[] {
    const changes = Array.from(this.#changed, (key): Change => [
      key,
      pb.InputState.encode(this.#states.get(key)!).finish(),
    ]);
    this.#changed.clear();
    return changes;
  }
}
