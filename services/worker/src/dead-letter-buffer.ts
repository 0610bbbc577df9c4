import { type DeadLetter, type RecordBatch, recordsOf, type TopicPartition } from "@sketchd/core";

/** Roughly what V8 spends on a letter's objects and its reason. */
const LETTER_OVERHEAD_BYTES = 400;
const UNREADABLE_RECORD = { timestamp: -1, body: new Uint8Array(0) };

/** Buffers rejected records until a flush sends them to the dead-letter topic. */
export class DeadLetterBuffer {
  byteLength = 0;
  #letters: DeadLetter[] = [];

  /** Adds the batch's records at the offsets in `reasons`. */
  add({ topic, partition }: TopicPartition, batch: RecordBatch, reasons: ReadonlyMap<number, string>): void {
    const records = new Map(recordsOf(batch).map((record) => [record.offset, record]));
    for (const [offset, reason] of reasons) {
      const { timestamp, body } = records.get(offset) ?? UNREADABLE_RECORD;
      // A copy, since a view would keep the whole fetch in memory.
      this.#letters.push({ topic, partition, offset, reason, timestamp, body: Buffer.from(body) });
      this.byteLength += body.length + LETTER_OVERHEAD_BYTES;
    }
  }

  drain(): DeadLetter[] {
    const letters = this.#letters;
    this.#letters = [];
    this.byteLength = 0;
    return letters;
  }
}
