import type { KeyedRecord, OutputWriter } from "@sketchd/core";
import type { Session } from "./session.ts";

/** About what one transaction holds. */
const BUFFER_CHARS_MAX = 2 ** 20;

type SenderContext = Pick<Session, "topic" | "lease" | "signal" | "persist"> & {
  onSent(records: number): void;
};

/** Buffers an output's records, and writes each batch until it is committed. Calls must not overlap. */
export class Sender {
  readonly #context: SenderContext;
  #writer: OutputWriter | undefined;
  #buffer: KeyedRecord[] = [];
  #chars = 0;

  constructor(context: SenderContext) {
    this.#context = context;
  }

  /** Once this resolves, no former owner's record can reach the topic. */
  async fence(): Promise<void> {
    await this.#context.persist(() => this.#open());
  }

  async send(records: Iterable<KeyedRecord>): Promise<void> {
    for (const record of records) {
      this.#buffer.push(record);
      this.#chars += record.key.length + (record.value?.length ?? 0);
      if (this.#chars >= BUFFER_CHARS_MAX) await this.flush();
    }
  }

  async flush(): Promise<void> {
    if (this.#buffer.length === 0) return;
    await this.#context.persist(async () => {
      const writer = await this.#open();
      await writer.write(this.#buffer).catch((error: unknown) => {
        // The next writer fences this one, so a request that is still under way can't overwrite a later record.
        writer.close();
        this.#writer = undefined;
        throw error;
      });
    });
    this.#context.onSent(this.#buffer.length);
    [this.#buffer, this.#chars] = [[], 0];
  }

  async #open(): Promise<OutputWriter> {
    const { topic, lease, signal } = this.#context;
    return (this.#writer ??= await topic.openWriter(lease, signal));
  }
}
