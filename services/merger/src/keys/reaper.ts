import { ignoreUnavailable, sleep } from "@sketchd/async";
import { hasCode, redisRows, type Rows } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Keyspace } from "./keyspace.ts";
import type { KeyWriter } from "./writer.ts";

const INTERVAL_MS = 10_000;

/** Finds the keys that have expired. Commands ignore such a key already; this is what frees its memory and rows. */
export class Reaper {
  readonly #table: Rows;
  readonly #keyspace: Keyspace;
  /** Good until a checkpoint changes the table. */
  #next = { saves: -1, row: "", time: 0 };

  constructor(table: Rows, keyspace: Keyspace) {
    this.#table = table;
    this.#keyspace = keyspace;
  }

  async run(writer: KeyWriter, signal: AbortSignal): Promise<void> {
    const send = async (commands: readonly pb.KeyCommand[]): Promise<void> => {
      if (commands.length === 0) return;
      // Those that a failure leaves come up again, at the latest after the next checkpoint.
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

  /** The commands for those that have changed since the last checkpoint. */
  dueInMemory(now: number): pb.KeyCommand[] {
    return this.#keyspace.expiredUnsaved(now).map(reap);
  }

  /** The commands for some of the stored ones, each key once between two checkpoints. */
  async due(now: number): Promise<pb.KeyCommand[]> {
    const { saves } = this.#keyspace;
    const [first, end] = redisRows.expiries;
    if (this.#next.saves !== saves) this.#next = { saves, row: first, time: 0 };
    if (this.#next.time > now) return [];

    for await (const page of this.#table.range(this.#next.row, end)) {
      const rows = page.map(([row]) => ({ row, ...redisRows.readExpiry(row) }));
      this.#next = {
        saves,
        ...(rows.find(({ time }) => time > now) ?? { row: `${rows.at(-1)!.row}\0`, time: 0 }),
      };
      return rows.filter(({ time }) => time <= now).map(({ key }) => reap(key));
    }
    this.#next.time = Infinity;
    return [];
  }
}

function reap(key: string): pb.KeyCommand {
  return new pb.KeyCommand({ verb: pb.KeyCommand.Verb.REAP, key: Buffer.from(key, "latin1") });
}
