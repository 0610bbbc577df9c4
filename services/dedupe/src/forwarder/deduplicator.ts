import {
  type Change,
  decodeVersioned,
  type DedupeDefinition,
  FORMAT_VERSION,
  type LogRecord,
  messageOf,
  type Rows,
  SketchdError,
} from "@sketchd/core";
import { type PackedEvent, unpackEvents } from "@sketchd/fold";
import { pb } from "@sketchd/proto";
import { IdList } from "../ids/id-list.ts";
import { type Outcomes, OUTCOMES } from "../metrics.ts";
import { watermarkIntervalMs } from "../stage.ts";
import { IdStore } from "./id-store.ts";
import { InputTracker, type Loss } from "./input-tracker.ts";
import { STATE_KEY } from "./row-keys.ts";

const REBALANCE_MS = 15_000;

interface Settings extends Pick<DedupeDefinition, "withinMs"> {
  readonly regions: readonly string[];
  readonly shard: number;
  readonly shards: number;
}

/** The result of deduplicating one fetch. `output` and `changes` must be committed atomically. */
interface Result {
  readonly output: readonly PackedEvent[];
  readonly changes: readonly Change[];
  readonly outcomes: Outcomes;
  readonly losses: readonly Loss[];
}

/**
 * Separates one shard's first occurrences from their copies. Its state in memory runs ahead of the table, so it must be
 * discarded after a failed commit.
 */
export class Deduplicator {
  readonly ids: IdStore;
  readonly #inputs: InputTracker;
  readonly #settings: Settings;
  readonly #state: pb.DedupeState;

  private constructor(settings: Settings, state: pb.DedupeState, ids: IdStore, inputs: InputTracker) {
    this.#settings = settings;
    this.#state = state;
    this.ids = ids;
    this.#inputs = inputs;
  }

  /** The result is incomplete, and must not be used, if `signal` aborts during the restore. */
  static async restore(table: Rows, settings: Settings, signal: AbortSignal): Promise<Deduplicator> {
    const [row] = await table.get([STATE_KEY]);
    const state = decodeState(row);
    const ids = await IdStore.restore(table, settings.withinMs, state.generations, signal);
    return new Deduplicator(settings, state, ids, await InputTracker.restore(table));
  }

  /** The watermark starts once every input has sent one. Until then the lag is counted from the first ids. */
  get expiryLagMs(): number {
    const { watermark, maxTime } = this.#state;
    return Math.max(0, maxTime - (watermark || this.ids.stored[0]!.firstTime || maxTime));
  }

  /** The fields of the shard's offset commit, as of the last result. */
  get summary(): Pick<pb.ForwarderCommit, "sequence" | "totals" | "ids" | "rewinds"> {
    const { sequence, totals } = this.#state;
    return { sequence, totals, ids: this.ids.count, rewinds: this.#inputs.rewinds(this.#settings.regions) };
  }

  /** Takes records of the routed topic. Each result must be committed before the next call. */
  async deduplicate(records: readonly LogRecord[]): Promise<Result> {
    const events: PackedEvent[] = [];
    for (const record of records) for (const event of this.#admit(record)) events.push(event);
    const appendTime = records.at(-1)?.appendTime ?? 0;
    const { output, counts, rows } = await this.#dropCopies(events, appendTime);
    this.#inputs.noteRemovals(this.#settings.regions, appendTime - silenceMs(this.#settings.withinMs));
    const losses = this.#inputs.takeLosses();
    const lost = losses.reduce((sum, loss) => sum + shareOf(loss, this.#settings), 0);
    const outcomes = { ...counts, lost };
    this.#addToTotals(outcomes, losses.at(-1), appendTime);

    // Advance the watermark only after these events have been deduplicated: it describes the time after them.
    const state = this.#state;
    const slowest = this.#inputs.minWatermark(this.#settings.regions);
    state.watermark = Math.max(state.watermark, Math.min(state.maxTime, slowest));
    this.ids.expire({ recordTime: state.watermark, appendTime });
    state.sequence++;
    state.version = FORMAT_VERSION;
    state.generations = this.ids.stored;
    const stateRow: Change = [STATE_KEY, pb.DedupeState.encode(state).finish()];
    const changes = [...rows, ...this.#inputs.takeChanges(), stateRow];
    return { output, changes, outcomes, losses };
  }

  #addToTotals(outcomes: Outcomes, loss: Loss | undefined, now: number): void {
    const totals = new pb.DedupeTotals(this.#state.totals ?? {});
    for (const outcome of OUTCOMES) totals[outcome] += outcomes[outcome];
    if (loss) [totals.lostAt, totals.lossCause] = [now, loss.cause];
    this.#state.totals = totals;
  }

  /** Decodes a routed batch, and returns the events that its router has not delivered before. */
  #admit({ offset, appendTime, value }: LogRecord): readonly PackedEvent[] {
    const what = `routed batch ${offset} of a dedupe shard`;
    const batch = decodeVersioned(pb.RoutedBatch, value, what);
    let events: PackedEvent[];
    try {
      events = unpackEvents(batch.events);
    } catch (cause) {
      throw new SketchdError("unreadable", `${what} is damaged: ${messageOf(cause)}`, { cause });
    }
    const { watermark } = batch;
    // Idle inputs don't block expiry, but only events advance time, so a pause in a replay expires nothing.
    this.#state.maxTime = Math.max(this.#state.maxTime, watermark?.time ?? 0);
    // Timestamps may lag the wall clock. If an idle input is then cut off, it must block expiry from this record time.
    if (watermark?.idleAt) watermark.idleAt = Math.min(watermark.idleAt, this.#state.maxTime);
    return this.#inputs.admit(batch, events, appendTime);
  }

  /** Drops the events whose id was forwarded within `withinMs` of their timestamp, and stores the other ids. */
  async #dropCopies(
    events: readonly PackedEvent[],
    now: number,
  ): Promise<{ output: PackedEvent[]; counts: Omit<Outcomes, "lost">; rows: Change[] }> {
    const ids = idsOf(events, now);
    const idless = events.length - ids.length;
    const isCopy = await this.ids.markCopies(ids);
    let index = 0;
    const output = events.filter(({ hasId }) => !hasId || !isCopy[index++]);
    ids.remove(isCopy);
    // A late event's id is kept from the watermark on, and so for as long as any other.
    let keptFrom = this.#state.watermark;
    for (let at = 0; at < ids.length; at++) keptFrom = Math.max(keptFrom, Math.min(ids.timestamp(at), now));
    const rows = this.ids.add(ids, { recordTime: keptFrom, appendTime: now });
    const counts = { forwarded: ids.length, duplicate: events.length - output.length, idless };
    return { output, counts, rows };
  }
}

/** The ids of the events that have one. An event that has no timestamp counts as of `now`. */
function idsOf(events: readonly PackedEvent[], now: number): IdList {
  const idBytes = events.reduce((sum, { idLength }) => sum + idLength, 0);
  const ids = new IdList(Buffer.allocUnsafe(IdList.bytesFor(events.length, idBytes)));
  for (const { hasId, chunk, idAt, idLength, timestamp } of events)
    if (hasId) ids.push(chunk, idAt, idLength, timestamp < 0 ? now : timestamp);
  return ids;
}

/** A shard that has never committed has no state row. */
export function decodeState(row: Uint8Array | undefined): pb.DedupeState {
  return row ? decodeVersioned(pb.DedupeState, row, "the state of a dedupe shard") : new pb.DedupeState();
}

/** Every shard sees the same loss, so each counts only the offsets where `offset % shards` is its own number. */
function shareOf({ from, to }: Loss, { shard, shards }: Settings): number {
  return Math.ceil((to - shard) / shards) - Math.ceil((from - shard) / shards);
}

/** A router that still has its partition is heard from within this time, even across a rebalance. */
function silenceMs(withinMs: number): number {
  return 2 * watermarkIntervalMs(withinMs) + REBALANCE_MS;
}
