import {
  discard,
  FORMAT_VERSION,
  fromMetadata,
  hasCode,
  type PartitionBounds,
  positionAt,
  type RecordBatch,
  SketchdError,
  type Source,
  type SourceLease,
  toMetadata,
} from "@sketchd/core";
import type { Packer } from "@sketchd/fold";
import { pb } from "@sketchd/proto";
import { sleep, together } from "@sketchd/runtime";
import type { Routing } from "./metrics.ts";
import { linger, type Stage } from "./stage.ts";

/** A compressed fetch may unpack to far more than this. The rest of it is then fetched again. */
const STEP_BYTES_MAX = 32 * 1024 * 1024;
const PACES_PER_WITHIN = 16;
const PACE_INTERVAL_MS = { least: 1000, most: 60_000 };

type Input = Pick<pb.Input, "topicId" | "partition" | "restarts">;

/**
 * Sends one source partition's events to their shards, and then commits. A shard gets them in order, and a step
 * only after the one before. So whatever a crash or a zombie repeats, the first of each comes in order too.
 */
export class Router {
  readonly #stage: Stage;
  /** Shared, so it is drained before every await. */
  readonly #packer: Packer;
  readonly #region: string;
  readonly #source: Source;
  readonly #lease: SourceLease;
  readonly #routing: Routing;
  #input: Input;
  /** All before this is in the routed topic. */
  #offset = 0;
  #partitions = 0;
  /** Of the events that were sent last. */
  #time = 0;

  constructor(
    stage: Stage,
    packer: Packer,
    region: string,
    source: Source,
    lease: SourceLease,
    routing: Routing,
  ) {
    this.#stage = stage;
    this.#packer = packer;
    this.#region = region;
    this.#source = source;
    this.#lease = lease;
    this.#routing = routing;
    this.#input = { topicId: "", partition: lease.partition, restarts: 0 };
  }

  /** Returns when the lease ends, and throws `unavailable` if it has to start again from its commit. */
  async run(): Promise<void> {
    const metadata = (await this.#source.committed()).get(this.#lease.partition);
    const stored = metadata ? fromMetadata(pb.Routing, metadata, "a router's commit") : undefined;
    const { start } = await this.#bounds();
    const resumes = stored?.destination === this.#stage.ports.id;
    if (resumes) this.#input = new pb.Input(stored.input ?? {});
    this.#offset = resumes ? stored.offset : start;
    try {
      await together(this.#lease.signal, [
        (signal) => this.#follow(signal),
        (signal) => this.#keepPace(signal),
      ]);
    } catch (cause) {
      // Its partition waits, and the others go on.
      throw hasCode(cause, "too_large") ? new SketchdError("unavailable", cause.message, { cause }) : cause;
    }
  }

  async #follow(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const fetches = this.#source.read(
        { ...positionAt(this.#lease.partition, this.#offset), topicId: this.#input.topicId },
        signal,
        { transient: true },
      );
      for await (const batches of fetches) {
        const bytes = await this.#step(batches);
        if (bytes === "start over") break;
        await linger(bytes, signal);
      }
    }
  }

  async #step(batches: Iterable<RecordBatch>): Promise<number | "start over"> {
    const { partition } = this.#lease;
    const { definition, metrics, log } = this.#stage;
    const where = { dedupe: definition.name, region: this.#region, partition };
    const times: number[] = [];
    let [offset, bytes] = [this.#offset, 0];
    // The reader gives a break in the offsets as a fetch of its own, so nothing has been packed by then.
    for (const batch of batches) {
      if (batch.topicId !== (this.#input.topicId ||= batch.topicId)) return this.#startOver(batch.topicId, 0);
      if (batch.next < offset) return this.#startOver(batch.topicId, this.#input.restarts + 1);
      if (batch.discontinuity) {
        log.error({ ...where, from: offset, to: batch.next }, "Kafka deleted unread events");
        metrics.count(definition.name, { lost: batch.next - offset });
      }
      const damagedAt = this.#packer.pack(batch, partition, offset);
      if (damagedAt !== undefined)
        log.error({ ...where, offset: damagedAt }, "a damaged Kafka record cannot be forwarded");
      if (batch.count > 0) times.push(batch.appendTime ?? batch.baseTimestamp);
      offset = batch.next;
      if ((bytes += batch.records.length) > STEP_BYTES_MAX) break;
    }

    const time = times.length > 0 ? typicalTime(times) : this.#time;
    await this.#send(this.#packer.drain(), { time });
    [this.#offset, this.#time] = [offset, time];
    await this.#commit();
    return bytes;
  }

  /** The offsets now mean other records, so these must not pass for repeats. Committed first, for the same reason. */
  async #startOver(topicId: string, restarts: number): Promise<"start over"> {
    this.#input = { topicId, partition: this.#lease.partition, restarts };
    this.#offset = 0;
    await this.#commit();
    return "start over";
  }

  /** Ids expire behind the slowest input, so every shard must hear from this one, whether it has events for it or not. */
  async #keepPace(signal: AbortSignal): Promise<void> {
    const { definition, shards } = this.#stage;
    const { least, most } = PACE_INTERVAL_MS;
    const intervalMs = Math.min(Math.max(definition.withinMs / PACES_PER_WITHIN, least), most);
    const nothing = new Map(Array.from({ length: shards }, (_, shard) => [shard, [new Uint8Array()]]));
    while (!signal.aborted) {
      const now = Date.now();
      const { end } = await this.#bounds();
      const idle = end === this.#offset;
      [this.#routing.offset, this.#routing.end] = [this.#offset, end];
      await this.#send(nothing, { time: this.#time, idleAt: idle ? now : 0 });
      await sleep(intervalMs, signal);
    }
  }

  async #send(
    byShard: ReadonlyMap<number, readonly Uint8Array[]>,
    times: Pick<pb.Pace.$Properties, "time" | "idleAt">,
  ): Promise<void> {
    const pace = { region: this.#region, partitions: this.#partitions, ...times };
    const encode = (events: Uint8Array, isLast: boolean): Uint8Array =>
      pb.Parcel.encode({
        version: FORMAT_VERSION,
        input: this.#input,
        pace: isLast ? pace : null,
        events,
      }).finish();
    await Promise.all(
      Array.from(byShard, async ([shard, packed]) => {
        const parcels = packed.map((events, index) => encode(events, index === packed.length - 1));
        packed.forEach(discard);
        await this.#stage.ports.parcels.append(shard, parcels);
        parcels.forEach(discard);
      }),
    );
  }

  #commit(): Promise<void> {
    this.#routing.offset = this.#offset;
    const routing = { destination: this.#stage.ports.id, input: this.#input, offset: this.#offset };
    const encoded = pb.Routing.encode({ version: FORMAT_VERSION, ...routing }).finish();
    return this.#lease.commit(this.#offset, toMetadata(encoded));
  }

  async #bounds(): Promise<PartitionBounds> {
    const all = await this.#source.bounds().catch((error: unknown) => {
      if (hasCode(error, "not_found")) return [];
      throw error;
    });
    this.#partitions = all.length;
    const own = all[this.#lease.partition];
    if (own) return own;
    throw new SketchdError(
      "unavailable",
      `topic ${this.#stage.definition.topic} no longer has the partition`,
    );
  }
}

/** The median, and never the future: one wrong clock must neither expire every id nor keep them all. */
function typicalTime(times: number[]): number {
  const median = times.sort((a, b) => a - b)[(times.length - 1) >> 1]!;
  return median < 0 ? Date.now() : Math.min(median, Date.now());
}
