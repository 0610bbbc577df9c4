import {
  type Change,
  decodeVersioned,
  type DedupeDefinition,
  FORMAT_VERSION,
  type LazyList,
  type LogRecord,
  messageOf,
  type Rows,
  SketchdError,
} from "@sketchd/core";
import { type PackedEvent, unpackEvents } from "@sketchd/fold";
import { pb } from "@sketchd/proto";
import { hashKeys } from "@sketchd/sketch";
import { OUTCOMES, type Outcomes } from "../metrics.ts";
import { IdStore } from "./id-store.ts";
import { InputTracker, type Loss } from "./input-tracker.ts";
import { concatLazily } from "./lazy-list.ts";
import { STATE_KEY } from "./row-keys.ts";
import { SeenTimestamps } from "./seen-timestamps.ts";

interface Rules extends Pick<DedupeDefinition, "withinMs" | "regions"> {
  readonly shard: number;
  readonly shards: number;
}

/** To be committed as one. */
interface Verdict {
  readonly output: readonly PackedEvent[];
  readonly changes: LazyList<Change>;
  readonly outcomes: Outcomes;
  readonly losses: readonly Loss[];
}

/** Tells one shard's first occurrences from copies. Its memory runs ahead of the table, so a failed commit ends it. */
export class Deduplicator {
  readonly ids: IdStore;
  readonly #inputs: InputTracker;
  readonly #rules: Rules;
  readonly #state: pb.DedupeState;

  private constructor(rules: Rules, state: pb.DedupeState, ids: IdStore, inputs: InputTracker) {
    this.#rules = rules;
    this.#state = state;
    this.ids = ids;
    this.#inputs = inputs;
  }

  /** Of no use if `signal` has aborted meanwhile. */
  static async restore(table: Rows, rules: Rules, signal: AbortSignal): Promise<Deduplicator> {
    const [row] = await table.get([STATE_KEY]);
    const state = row
      ? decodeVersioned(pb.DedupeState, row, "the state of a dedupe shard")
      : new pb.DedupeState();
    const ids = await IdStore.restore(table, rules.withinMs, state.generations, signal);
    return new Deduplicator(rules, state, ids, await InputTracker.restore(table));
  }

  /** The clock starts only when every input has been heard from. Until then this counts from the first ids. */
  get expiryLagMs(): number {
    const { clock, latest } = this.#state;
    return Math.max(0, latest - (clock || this.ids.stored[0]!.opened || latest));
  }

  /** What a report says of the shard, as of the last verdict. */
  get summary(): Pick<pb.ForwarderCommit, "steps" | "totals" | "ids" | "rewinds"> {
    const { steps, totals } = this.#state;
    return { steps, totals, ids: this.ids.count, rewinds: this.#inputs.rewinds(this.#rules.regions) };
  }

  /** Each verdict must be committed before the next is asked for. */
  async judge(parcels: readonly LogRecord[]): Promise<Verdict> {
    const events: PackedEvent[] = [];
    for (const parcel of parcels) for (const event of this.#admit(parcel)) events.push(event);
    const appendTime = parcels.at(-1)?.appendTime ?? 0;
    const { output, counts, rows } = await this.#sift(events, appendTime);
    const losses = this.#inputs.takeLosses();
    const outcomes = { ...counts, lost: losses.reduce((sum, loss) => sum + shareOf(loss, this.#rules), 0) };
    this.#addToTotals(outcomes, losses.at(-1), appendTime);

    // Only now: the paces speak of the time after these events.
    const state = this.#state;
    state.clock = Math.max(state.clock, Math.min(state.latest, this.#inputs.slowest(this.#rules.regions)));
    this.ids.expire({ recordTime: state.clock, appendTime });
    state.steps++;
    const { clock, latest, steps, totals } = state;
    const encoded = pb.DedupeState.encode({
      version: FORMAT_VERSION,
      clock,
      latest,
      steps,
      totals,
      generations: this.ids.stored,
    });
    return {
      output,
      outcomes,
      losses,
      changes: concatLazily(rows, [...this.#inputs.takeChanges(), [STATE_KEY, encoded.finish()]]),
    };
  }

  #addToTotals(outcomes: Outcomes, loss: Loss | undefined, now: number): void {
    const totals = new pb.DedupeTotals(this.#state.totals ?? {});
    for (const outcome of OUTCOMES) totals[outcome] += outcomes[outcome];
    if (loss) [totals.lostAt, totals.lossCause] = [now, loss.cause];
    this.#state.totals = totals;
  }

  #admit({ offset, value }: LogRecord): PackedEvent[] {
    const what = `parcel ${offset} of a dedupe shard`;
    const parcel = decodeVersioned(pb.RoutedBatch, value, what);
    let events: PackedEvent[];
    try {
      events = unpackEvents(parcel.events);
    } catch (cause) {
      throw new SketchdError("unreadable", `${what} is damaged: ${messageOf(cause)}`, { cause });
    }
    // Idle inputs hold nobody up, but only events move time on: a pause in a replay of old ones expires nothing.
    this.#state.latest = Math.max(this.#state.latest, parcel.pace?.time ?? 0);
    // Timestamps may lag the wall clock. An input that was idle and then is cut off must hold expiry up from here.
    if (parcel.pace?.idleAt) parcel.pace.idleAt = Math.min(parcel.pace.idleAt, this.#state.latest);
    return this.#inputs.admit(parcel, events);
  }

  async #sift(
    events: readonly PackedEvent[],
    now: number,
  ): Promise<{ output: PackedEvent[]; counts: Omit<Outcomes, "lost">; rows: LazyList<Change> }> {
    const ids = events.map(({ id }) => id).filter((id) => id !== undefined);
    const hashes = hashKeys(ids);
    const held = await this.ids.find(ids, hashes);
    const { withinMs } = this.#rules;
    const firsts = new SeenTimestamps();
    // A late event is held as long as any other.
    let heldFrom = this.#state.clock;
    const output = events.filter(({ id, timestamp: stamped }) => {
      if (id === undefined) return true;
      const timestamp = stamped < 0 ? now : stamped;
      if (firsts.hasNear(id, timestamp, withinMs) || held.hasNear(id, timestamp, withinMs)) return false;
      firsts.add(id, timestamp);
      heldFrom = Math.max(heldFrom, Math.min(timestamp, now));
      return true;
    });
    const idless = events.length - ids.length;
    const counts = { forwarded: output.length - idless, duplicate: events.length - output.length, idless };
    const rows = await this.ids.add(firsts, hashes, { recordTime: heldFrom, appendTime: now }, held);
    return { output, counts, rows };
  }
}

/** Every shard sees a loss, so each counts only the offsets that have its number as their remainder. */
function shareOf({ from, to }: Loss, { shard, shards }: Rules): number {
  return Math.ceil((to - shard) / shards) - Math.ceil((from - shard) / shards);
}
