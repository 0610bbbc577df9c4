import { Mutex, sleep, together } from "@sketchd/async";
import {
  decodeRouterCommit,
  describeDiscontinuity,
  type Discontinuity,
  FORMAT_VERSION,
  hasCode,
  type PartitionBounds,
  type Position,
  positionAfter,
  type RecordBatch,
  SketchdError,
  type Source,
  type SourceLease,
  toMetadata,
  UNKNOWN_EPOCH,
} from "@sketchd/core";
import type { RoutedBatchWriter } from "@sketchd/fold";
import { pb } from "@sketchd/proto";
import type { Routing } from "../metrics.ts";
import { linger, type Stage } from "../stage.ts";
import { BatchSender, type EventsByShard, type Input } from "./batch-sender.ts";
import type { RewindRequests } from "./rewind-requests.ts";

/** A compressed fetch may unpack to far more than this. The rest of it is then fetched again. */
const STEP_BYTES_MAX = 32 * 1024 * 1024;
const COMMIT_INTERVAL_MS = 1000;
const PACES_PER_WITHIN = 16;
const PACE_INTERVAL_MS_MAX = 60_000;

interface Assignment {
  readonly stage: Stage;
  /** Shared, so it is drained before every await. */
  readonly packer: RoutedBatchWriter;
  readonly rewinds: RewindRequests;
  readonly region: string;
  readonly source: Source;
  readonly lease: SourceLease;
  readonly routing: Routing;
}

/** A position that every shard has been told of. */
interface Checkpoint {
  readonly input: Input;
  readonly position: Position;
}

/**
 * Sends one source partition's events to their shards, and then commits. A shard gets them in order, and a step
 * only after the one before. So whatever a crash or a zombie repeats, the first of each comes in order too.
 */
export class Router {
  readonly #assignment: Assignment;
  readonly #sending = new Mutex();
  #sender!: BatchSender;
  /** All before this is in the routed topic. */
  #position!: Position;
  #committed: Checkpoint | undefined;
  #partitions = 0;
  /** Of the events that were sent last. */
  #time = 0;

  constructor(assignment: Assignment) {
    this.#assignment = assignment;
  }

  /** Returns when the lease ends, and throws `unavailable` if it has to start again from its commit. */
  async run(): Promise<void> {
    const { lease, region } = this.#assignment;
    await this.#resume();
    try {
      await together(lease.signal, [(signal) => this.#follow(signal), (signal) => this.#keepPace(signal)]);
      if (lease.held()) await this.#checkpoint();
    } catch (cause) {
      if (!hasCode(cause, "too_large")) throw cause;
      // Its partition waits, and the others go on.
      const problem = `Partition ${lease.partition} of the source in region ${region} waits: ${cause.message}`;
      await this.#commit(this.#committed!, problem);
      throw new SketchdError("unavailable", problem, { cause });
    }
  }

  async #resume(): Promise<void> {
    const { stage, source, lease } = this.#assignment;
    const { partition } = lease;
    const metadata = (await source.committed()).get(partition);
    const stored = metadata ? decodeRouterCommit(metadata) : undefined;
    const bounds = await this.#bounds();
    if (stored?.destination === stage.ports.routed.id) {
      const { topicId, restarts } = new pb.Input(stored.input ?? {});
      const input = { topicId, partition, restarts };
      const position = { topicId, partition, offset: stored.offset, epoch: stored.epoch ?? UNKNOWN_EPOCH };
      // Format 1 told a shard only of its own events, so no parcel can be linked to that commit.
      const isLinked = stored.version > 1;
      this.#sender = new BatchSender(
        stage.ports.routed,
        stage.shards,
        input,
        isLinked ? position : undefined,
      );
      this.#position = position;
      if (isLinked) this.#committed = { input, position };
    } else {
      const { topicId, offset } = (await source.beginning(partition)).position;
      if (topicId !== bounds.topicId)
        throw new SketchdError("unavailable", "the source was made anew meanwhile");
      await this.#begin({ topicId, partition, restarts: 0 }, offset, false);
    }
    await this.#checkpoint();
  }

  /** The shards know how far they had come, so it is they who tell whether this is a start or a loss. */
  async #begin(input: Input, offset: number, maySkip: boolean): Promise<void> {
    const { ports, shards } = this.#assignment.stage;
    this.#sender = new BatchSender(ports.routed, shards, input);
    // The epoch waits for the first batch: one that was too high would make new events look like repeats.
    this.#position = { topicId: input.topicId, partition: input.partition, offset, epoch: UNKNOWN_EPOCH };
    await this.#sender.announce("all", this.#position, { pace: this.#pace(), begins: true, maySkip });
  }

  async #follow(signal: AbortSignal): Promise<void> {
    for await (const batches of this.#assignment.source.read(this.#position, signal, { transient: true }))
      await linger(await this.#step(batches), signal);
  }

  async #step(batches: Iterable<RecordBatch>): Promise<number> {
    const { stage, packer, lease } = this.#assignment;
    const times: number[] = [];
    /** One for each leader epoch. */
    const runs: [EventsByShard, Position][] = [];
    let [position, bytes] = [this.#position, 0];
    for (const batch of batches) {
      const { discontinuity } = batch;
      // It is alone in its fetch, so nothing has been packed.
      if (discontinuity) return this.#sending.runExclusive(() => this.#pass(discontinuity)).then(() => 0);
      if (batch.epoch !== position.epoch && bytes > 0) runs.push([packer.drain(), position]);
      const damagedAt = packer.pack(batch, lease.partition, position.offset);
      if (damagedAt !== undefined)
        stage.log.error({ ...this.#where, offset: damagedAt }, "a damaged Kafka record cannot be forwarded");
      if (batch.count > 0) times.push(batch.appendTime ?? batch.baseTimestamp);
      position = positionAfter(batch, lease.partition);
      if ((bytes += batch.records.length) > STEP_BYTES_MAX) break;
    }
    runs.push([packer.drain(), position]);

    await this.#sending.runExclusive(async () => {
      for (const [events, until] of runs) {
        if (until === position && times.length > 0) this.#time = typicalTime(times);
        await this.#sender.send(events, until, { pace: this.#pace() });
      }
      this.#position = position;
    });
    this.#assignment.routing.offset = position.offset;
    return bytes;
  }

  async #pass(discontinuity: Discontinuity): Promise<void> {
    const { cause, to, beginning } = discontinuity;
    const { stage } = this.#assignment;
    const [from, { input }] = [this.#position, this.#sender];
    stage.log.warn(
      { ...this.#where, reason: describeDiscontinuity(discontinuity) },
      "the source has changed",
    );
    // Else what a shard had no events in would look like part of a loss.
    await this.#sender.announce("behind", from, { pace: this.#pace() });
    const { epoch: leaderEpoch } = await this.#bounds();
    if (cause === "recreated")
      return this.#begin({ ...input, topicId: to.topicId, restarts: 0 }, to.offset, false);

    const goesBack = to.offset < from.offset;
    const maySkip = beginning !== undefined && goesBack && to.offset > 0;
    // With no later epoch, the records that reuse the offsets would pass for repeats.
    if (goesBack && (from.epoch === UNKNOWN_EPOCH || leaderEpoch <= from.epoch))
      return this.#begin({ ...input, restarts: input.restarts + 1 }, to.offset, maySkip);
    if (beginning) return this.#begin(input, to.offset, maySkip);
    this.#position = to;
  }

  /** Ids expire behind the slowest input, so every shard must hear from this one, whether it has events for it or not. */
  async #keepPace(signal: AbortSignal): Promise<void> {
    const { stage, routing } = this.#assignment;
    const intervalMs = Math.min(stage.definition.withinMs / PACES_PER_WITHIN, PACE_INTERVAL_MS_MAX);
    for (let pacedAt = -Infinity; !signal.aborted; await sleep(COMMIT_INTERVAL_MS, signal)) {
      if (performance.now() - pacedAt >= intervalMs) {
        pacedAt = performance.now();
        const now = Date.now();
        const { end } = await this.#bounds();
        [routing.offset, routing.end] = [this.#position.offset, end];
        await this.#sending.runExclusive(() => {
          const idleAt = end === this.#position.offset ? now : 0;
          return this.#sender.announce("all", this.#position, { pace: { ...this.#pace(), idleAt } });
        });
      }
      await this.#checkpoint();
      await this.#rewindIfAsked();
    }
  }

  /** Every shard is told of the position first, so that the next router's parcels can be linked to the commit. */
  async #checkpoint(): Promise<void> {
    if (this.#committed?.position === this.#position) return;
    const checkpoint = await this.#sending.runExclusive(async () => {
      await this.#sender.announce("behind", this.#position, { pace: this.#pace() });
      return { input: this.#sender.input, position: this.#position };
    });
    await this.#commit(checkpoint);
  }

  async #rewindIfAsked(): Promise<void> {
    const { input, position } = this.#committed!;
    const wanted = await this.#assignment.rewinds.take(position);
    if (!wanted) return;
    await this.#commit({ input, position: wanted });
    throw new SketchdError(
      "unavailable",
      `the routed topic has lost events from source offset ${wanted.offset} on`,
    );
  }

  async #commit(checkpoint: Checkpoint, problem = ""): Promise<void> {
    const { stage, lease } = this.#assignment;
    const { offset, epoch } = checkpoint.position;
    const routing = { destination: stage.ports.routed.id, input: checkpoint.input, offset, epoch, problem };
    await lease.commit(
      offset,
      toMetadata(pb.RouterCommit.encode({ version: FORMAT_VERSION, ...routing }).finish()),
    );
    this.#committed = checkpoint;
  }

  #pace(): pb.InputWatermark.$Properties {
    const { region, stage } = this.#assignment;
    return { region, topic: stage.definition.topic, partitions: this.#partitions, time: this.#time };
  }

  get #where(): object {
    const { stage, region, lease } = this.#assignment;
    return { dedupe: stage.definition.name, region, partition: lease.partition };
  }

  async #bounds(): Promise<PartitionBounds> {
    const { stage, source, lease } = this.#assignment;
    const all = await source.bounds().catch((error: unknown) => {
      if (hasCode(error, "not_found")) return [];
      throw error;
    });
    const own = all[lease.partition];
    if (!own)
      throw new SketchdError("unavailable", `topic ${stage.definition.topic} no longer has the partition`);
    this.#partitions = all.length;
    return own;
  }
}

/** The median, and never the future: one wrong clock must neither expire every id nor keep them all. */
function typicalTime(times: number[]): number {
  const median = times.sort((a, b) => a - b)[(times.length - 1) >> 1]!;
  return median < 0 ? Date.now() : Math.min(median, Date.now());
}
