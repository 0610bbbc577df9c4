import {
  type Cursors,
  decodeCommitted,
  type PartitionBounds,
  type Source,
  UNKNOWN_EPOCH,
} from "@sketchd/core";

/** The workers' commits for one source, as far as they still hold. */
export class Commits {
  readonly #source: Source;
  readonly #destination: string;
  /** Whether each position of an earlier epoch was truncated away. An idle partition keeps such a position for long. */
  #verdicts = new Map<string, boolean>();

  constructor(source: Source, destination: string) {
    this.#source = source;
    this.#destination = destination;
  }

  /** Without the cursors that a truncation has cut off: the offsets before them now name records that are unread. */
  async within(bounds: readonly PartitionBounds[]): Promise<Map<number, Cursors>> {
    const committed = decodeCommitted(await this.#source.committed(), this.#destination);
    const verdicts = new Map<string, boolean>();
    for (const { partition, epoch: leaderEpoch } of bounds) {
      const progress = committed.get(partition);
      for (const [id, { position }] of progress ?? []) {
        if (position.epoch === UNKNOWN_EPOCH || position.epoch === leaderEpoch) continue;
        const key = JSON.stringify([position, leaderEpoch]);
        const isTruncated =
          verdicts.get(key) ??
          this.#verdicts.get(key) ??
          (await this.#source.findDiscontinuity(position))?.cause === "truncated";
        verdicts.set(key, isTruncated);
        if (isTruncated) progress?.delete(id);
      }
    }
    this.#verdicts = verdicts;
    return committed;
  }
}
