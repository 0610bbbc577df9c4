import { ignoreUnavailable, sleep } from "@sketchd/async";
import { hasCode, type KeyCommand, type Rows } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { redisRows } from "../rows.ts";
import type { Keyspace } from "./keyspace.ts";
import type { KeyWriter } from "./writer.ts";

const INTERVAL_MS = 10_000;

/** Frees the memory and rows of expired keys, which commands already treat as missing. */
export class Reaper {
  readonly #table: Rows;
  readonly #keyspace: Keyspace;
  /** Where to continue in the table's index of expiry times. It is valid until the next checkpoint. */
  #next = { checkpoints: -1, row: "", time: 0 };

  constructor(table: Rows, keyspace: Keyspace) {
    this.#table = table;
    this.#keyspace = keyspace;
  }

  async run(writer: KeyWriter, signal: AbortSignal): Promise<void> {
    const send = async (commands: readonly KeyCommand[]): Promise<void> => {
      if (commands.length === 0) return;
      // The keys of a failed write are found again, at the latest after the next checkpoint.
      await writer
        .write(commands)
        .catch((error: unknown) => hasCode(error, "uncertain") || ignoreUnavailable(error));
    };
    while (!signal.aborted) {
      await send(this.dueInMemory(Date.now()));
      const stored = await this.due(Date.now());
      await (stored.length > 0 ? send(stored) : sleep(INTERVAL_MS, signal));
    }
  }

  /** Commands that free the expired keys which have changed since the last checkpoint. */
  dueInMemory(now: number): KeyCommand[] {
    return this.#keyspace.expiredDirtyKeys(now).map(reap);
  }

  /** Commands that free a page of the expired keys in the table. A key is returned once between two checkpoints. */
  async due(now: number): Promise<KeyCommand[]> {
    const { checkpoints } = this.#keyspace;
    const [first, end] = redisRows.expiries;
    if (this.#next.checkpoints !== checkpoints) this.#next = { checkpoints, row: first, time: 0 };
    if (this.#next.time > now) return [];

    for await (const page of this.#table.range(this.#next.row, end)) {
      const rows = page.map(([row]) => ({ row, ...redisRows.readExpiry(row) }));
      this.#next = {
        checkpoints,
        ...(rows.find(({ time }) => time > now) ?? { row: `${rows.at(-1)!.row}\0`, time: 0 }),
      };
      return rows.filter(({ time }) => time <= now).map(({ key }) => reap(key));
    }
    this.#next.time = Infinity;
    return [];
  }
}

function reap(key: string): KeyCommand {
  return { verb: pb.KeyCommand.Verb.REAP, key };
}
