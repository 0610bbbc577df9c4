import { aborted, retry, type Semaphore, withPermit } from "@sketchd/async";
import {
  checkCells,
  decodeDelta,
  decodePosition,
  type Delta,
  encodeDeltas,
  FORMAT_VERSION,
  fromMetadata,
  hasCode,
  type Installation,
  isVoid,
  type Log,
  type Logger,
  type LogSlice,
  messageOf,
  type Peer,
  type Position,
  positionAt,
  type SketchDelta,
  SketchdError,
  type SourceLease,
  toMetadata,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { fingerprintOf, type Pairing, type Pairs } from "./pairing.ts";
import { StateReader } from "./state.ts";

/** A commit's metadata has 4 KB in all. */
const PROBLEMS_MAX = 5;
const PROBLEM_CHARS_MAX = 240;

export interface CopierContext {
  /** Of the peer. */
  readonly name: string;
  readonly peer: Peer;
  /** This region's. */
  readonly deltas: Log;
  readonly destination: string;
  /** A shard's Bloom filters are in memory while its state is copied, so shards take turns at that. */
  readonly copyPermits: Semaphore;
  readonly log: Logger;
}

/** The peer's deltas before `position` have been copied, for the pairs with these fingerprints. */
interface Copied {
  readonly position: Position;
  readonly pairs: number[];
}

/**
 * Copies one shard of a peer under one pairing. Its commits say that, for the sketches that they list, this
 * region's deltas hold all of the peer's own before a position. Appends come first, and repeats do no harm.
 */
export class Copier {
  readonly #lease: SourceLease;
  readonly #pairing: Pairing;
  readonly #context: CopierContext;
  readonly #signal: AbortSignal;
  #copied: Copied;
  /** The end of this region's deltas, as last seen. Kafka's tools take it for the group's offset. */
  #appended = 0;

  constructor(lease: SourceLease, pairing: Pairing, context: CopierContext, signal: AbortSignal) {
    this.#lease = lease;
    this.#pairing = pairing;
    this.#context = context;
    this.#signal = signal;
    this.#copied = this.#nothing();
  }

  /** Returns when its signal aborts. Throws `unreadable` for what the peer should not have written. */
  async run(): Promise<void> {
    const metadata = (await this.#context.peer.replicators.committed()).get(this.#lease.partition);
    const stored = metadata && fromMetadata(pb.ReplicatorCommit, metadata, "a replicator's commit");
    if (stored && !isVoid(stored.destination, this.#context.destination)) {
      const { position, topicId, offset, pairs } = stored;
      const ofFormat1 = { ...positionAt(this.#lease.partition, offset), topicId };
      this.#copied = { position: position ? decodePosition(position) : ofFormat1, pairs };
    }
    const { installation } = this.#pairing;
    if (!installation) {
      await this.report([]);
      return aborted(this.#signal);
    }
    while (!this.#signal.aborted) {
      await this.#catchUp(installation);
      await this.#follow(installation);
    }
  }

  /** Commits the position as it is, with these problems beside the pairing's. */
  report(more: readonly string[]): Promise<void> {
    const { destination } = this.#context;
    const problems = [...more, ...this.#pairing.problems]
      .slice(0, PROBLEMS_MAX)
      .map((problem) => problem.slice(0, PROBLEM_CHARS_MAX));
    const encoded = pb.ReplicatorCommit.encode({
      version: FORMAT_VERSION,
      ...this.#copied,
      destination,
      problems,
    });
    return this.#lease.commit(this.#appended, toMetadata(encoded.finish()));
  }

  /** Copies all that the peer holds of the sketches that the position doesn't cover. */
  async #catchUp(installation: Installation): Promise<void> {
    const covered = this.#copied.position.topicId === installation.id ? this.#copied.pairs : [];
    const pairs = [...this.#pairing.pairs];
    const lacking = new Map(pairs.filter((pair) => !covered.includes(fingerprintOf(pair))));
    let { position } = this.#copied;
    if (lacking.size > 0) {
      const end = await withPermit(
        this.#context.copyPermits,
        () => this.#copyState(installation, lacking),
        this.#signal,
      );
      if (lacking.size === pairs.length) position = end;
    }
    this.#copied = { position: { ...position, topicId: installation.id }, pairs: pairs.map(fingerprintOf) };
    await this.report([]);
  }

  /** The table, and the deltas since, whichever region they came from: it may be this one, before it was rebuilt. */
  async #copyState(installation: Installation, pairs: Pairs): Promise<Position> {
    const shard = this.#lease.partition;
    // The link notices only at its next look, and the new one may have other shards, or be another region.
    if ((await this.#context.peer.find()) !== installation)
      throw new SketchdError("unavailable", "the peer's topics were made anew");
    this.#context.log.info({ peer: this.#context.name, shard }, "copying the peer's state");
    const state = new StateReader(pairs, shard);
    for await (const slice of installation.changelog(shard, this.#signal))
      await this.#send(state.take(slice), pairs);
    for (const part of state.finish()) await this.#send([part], pairs);

    const [end = 0] = await installation.deltas.ends([shard]);
    // A checkpoint in deltas that have lost records is soon replaced by one that is not.
    const { position } = state;
    if (await installation.deltas.findDiscontinuity(position))
      throw new SketchdError("unavailable", "the peer's deltas don't go on from its checkpoint");
    if (position.offset >= end) return position;
    for await (const slice of installation.deltas.read(position, this.#signal)) {
      // Without their watermarks: another region's would pass for this peer's.
      const sketches = this.#decode(slice).flatMap((delta) => delta.sketches);
      await this.#send(
        sketches.map(({ id, type, cells }) => ({ id, type, cells })),
        pairs,
      );
      if (slice.next.offset >= end) return slice.next;
    }
    throw new SketchdError("unavailable", "copying was stopped");
  }

  /** Returns early, and with no position, if the peer no longer has the deltas to go on from. */
  async #follow({ deltas }: Installation): Promise<void> {
    const slices = deltas.read(this.#copied.position, this.#signal);
    for await (const slice of this.#untilGone(slices)) {
      // Never what the peer itself has copied, so nothing goes round.
      const own = this.#decode(slice).flatMap(({ peer, sketches }) => (peer ? [] : sketches));
      const sent = await this.#send(own, this.#pairing.pairs);
      this.#copied = { ...this.#copied, position: slice.next };
      if (sent) await this.report([]);
    }
  }

  async *#untilGone(slices: AsyncIterable<LogSlice>): AsyncGenerator<LogSlice> {
    try {
      yield* slices;
    } catch (error) {
      if (!hasCode(error, "unreadable")) throw error;
      const { name, log } = this.#context;
      log.warn({ peer: name, reason: error.message }, "the peer's deltas are gone");
      this.#copied = this.#nothing();
    }
  }

  #nothing(): Copied {
    return { position: positionAt(this.#lease.partition), pairs: [] };
  }

  #decode({ records }: LogSlice): Delta[] {
    return records.map(({ offset, value }) =>
      decodeDelta(value, `its delta ${offset} of shard ${this.#lease.partition}`),
    );
  }

  /** Appends those that are paired, under this region's ids. Their tallies stay behind: counters are a region's own. */
  async #send(theirs: readonly SketchDelta[], pairs: Pairs): Promise<boolean> {
    const { name, deltas, destination, log } = this.#context;
    const ours = theirs.flatMap(({ id, cells, watermark, peerHorizon }) => {
      const sketch = pairs.get(id);
      if (!sketch || (cells.length === 0 && !watermark && !peerHorizon)) return [];
      try {
        checkCells(sketch.type, cells);
      } catch (cause) {
        throw new SketchdError(
          "unreadable",
          `a cell of its sketch "${sketch.name}" is damaged: ${messageOf(cause)}`,
        );
      }
      const installation = this.#pairing.installation?.id;
      return {
        id: sketch.id,
        type: sketch.type.name,
        cells,
        watermark: watermark && { ...watermark, installation },
        peerHorizon,
      };
    });
    if (ours.length === 0) return false;
    const encoded = encodeDeltas(ours, { peer: name, destination });
    this.#appended = await retry(() => deltas.append(this.#lease.partition, encoded), {
      signal: this.#signal,
      onRetry: ({ message }) =>
        log.warn({ peer: name, reason: message }, "cannot append the peer's deltas yet"),
    });
    return true;
  }
}
