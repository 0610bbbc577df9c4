import { retry } from "@sketchd/async";
import {
  type Catalog,
  describeDiscontinuity,
  type Discontinuity,
  DiscontinuityError,
  encodeDeltas,
  type Layout,
  type Log,
  type Logger,
  type Position,
  SketchdError,
} from "@sketchd/core";
import type { KeyWriter } from "../state/redis/writer.ts";
import { lossesOf } from "./losses.ts";
import type { Replica } from "./replica.ts";

export interface LossContext {
  readonly layout: Layout;
  readonly deltas: Log;
  readonly catalog: Catalog;
  /** How far each shard got before it last stopped here. Its checkpoint alone can't reveal a later truncation. */
  readonly lastPositions: Map<number, Position>;
  readonly log: Logger;
}

/** Keeps an owned shard following its deltas. If the log has lost records, it stores gaps and continues. */
export class LossRecorder {
  readonly #replica: Replica;
  readonly #context: LossContext;

  constructor(replica: Replica, context: LossContext) {
    this.#replica = replica;
    this.#context = context;
  }

  /** Call before the position is compared with any offset of the log. */
  async verify(signal: AbortSignal): Promise<void> {
    const { deltas, lastPositions } = this.#context;
    const { follower, checkpoints, store } = this.#replica;
    const start = follower.position;
    const last = lastPositions.get(start.partition);
    const sinceLast = last && (await deltas.findDiscontinuity(last));
    if (sinceLast?.cause === "truncated") await this.#record(sinceLast, signal);
    lastPositions.delete(start.partition);

    const discontinuity = await deltas.findDiscontinuity(start);
    if (discontinuity || start.topicId !== deltas.id) await this.#record(discontinuity, signal);
    follower.position = discontinuity?.to ?? { ...start, topicId: deltas.id };
    // A checkpoint of format 1 lacks its topic's id, so it is replaced soon.
    checkpoints.isWanted ||= !store.isNew && this.#replica.table.position.topicId !== deltas.id;
  }

  async follow(keyWriter: KeyWriter, signal: AbortSignal): Promise<void> {
    const { deltas, lastPositions } = this.#context;
    const { follower } = this.#replica;
    while (!signal.aborted) {
      try {
        await follower.follow(deltas, (batch) => keyWriter.apply(batch), signal);
      } catch (error) {
        if (!(error instanceof DiscontinuityError)) throw error;
        // Another owner may have checkpointed and trimmed the deltas, so only a new restore can tell whether any were lost.
        if (error.discontinuity.cause === "trimmed") throw new SketchdError("unavailable", error.message);
        await this.#record(error.discontinuity, signal);
        follower.position = error.discontinuity.to;
      } finally {
        lastPositions.set(follower.position.partition, follower.position);
      }
    }
  }

  async #record(discontinuity: Discontinuity | undefined, signal: AbortSignal): Promise<void> {
    const { catalog, deltas, layout, log } = this.#context;
    const { store, checkpoints, shard } = this.#replica;
    await catalog.catchUp(signal);
    const losses = lossesOf(store, catalog, discontinuity);
    if (!discontinuity && losses.length === 0) return;

    const reason = discontinuity ? describeDiscontinuity(discontinuity) : "the deltas and the state are new";
    log.error({ shard, reason, gaps: losses.length }, "the shard's deltas have lost records");
    const { hasFormat1 } = store;
    const context = { peer: "", region: layout.region, appendTime: Date.now(), isVoid: false, hasFormat1 };
    for (const delta of losses) store.apply(delta, context);
    checkpoints.isWanted = true;
    if (losses.length === 0) return;
    // The gaps are logged too: after a crash the truncation is invisible, and the replay may bring an earlier accept.
    await retry(() => deltas.append(shard, encodeDeltas(losses)), {
      signal,
      onRetry: ({ message }) =>
        log.warn({ shard, reason: message, stalled: true }, "cannot record the gaps yet"),
    });
  }
}
