import {
  type Cursors,
  decodeCommitted,
  type PartitionBounds,
  partitionKey,
  type Source,
  UNKNOWN_EPOCH,
} from "@sketchd/core";

/** Reads the workers' commits for one source, and leaves out those that are no longer valid. */
export class Commits {
  readonly #source: Source;
  readonly #destination: string;
  /** Caches whether each position of an earlier epoch was truncated, since an idle partition keeps it for long. */
  #truncations = new Map<string, boolean>();

  constructor(source: Source, destination: string) {
    this.#source = source;
    this.#destination = destination;
  }

  /** Leaves out cursors that a truncation has cut off, since the offsets before them now name unread records. */
  async within(bounds: readonly PartitionBounds[]): Promise<Map<string, Cursors>> {
    const committed = decodeCommitted(await this.#source.committed(), this.#destination);
    const truncations = new Map<string, boolean>();
    for (const { topic, partition, epoch: leaderEpoch } of bounds) {
      const progress = committed.get(partitionKey({ topic, partition }));
      for (const [id, { position }] of progress ?? []) {
        if (position.epoch === UNKNOWN_EPOCH || position.epoch === leaderEpoch) continue;
        const key = JSON.stringify([position, leaderEpoch]);
        const isTruncated =
          truncations.get(key) ??
          this.#truncations.get(key) ??
          (await this.#source.findDiscontinuity(topic, position))?.cause === "truncated";
        truncations.set(key, isTruncated);
        if (isTruncated) progress?.delete(id);
      }
    }
    this.#truncations = truncations;
    return committed;
  }
}
