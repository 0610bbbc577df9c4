// The records that go into both regions' source topics.
import type { Random } from "../random.ts";

export const REGIONS = ["eu", "us"] as const;
export const PARTITIONS = 4;
/** The stage's `within`. It is short, since an id expires only once this much wall-clock time has passed too. */
export const WITHIN_MS = 10_000;

const START_MS = Date.UTC(2024, 0, 1);
/**
 * A copy's greatest age, as a share of `within`. The margin is for records that are reordered on their way to Kafka.
 */
const COPY_AGE_MAX = 0.9;
const KEYS = 2000;
const IDLESS = ['{"id":', '{"page":"/"}', '{"id":null}', '{"id":{"a":1}}', '{"id":["a","b"]}', "\xff", null];

/** The strings hold bytes, as Latin-1. None has a tab, a line break or a zero byte, which would break kcat's output. */
export interface Content {
  readonly key: string | null;
  readonly value: string | null;
  /** The first header is the record's serial number, so even an exact copy can be told from its original. */
  readonly headers: readonly (readonly [string, string])[];
  readonly timestamp: number;
}

export interface Sent extends Content {
  readonly serial: number;
  readonly region: (typeof REGIONS)[number];
  readonly partition: number;
  readonly id: string | undefined;
  readonly kind: string;
}

type RecordFields = Pick<Sent, "region" | "partition" | "id" | "key" | "value" | "kind">;

/** Records of one partition must be written in the order in which they were made. */
export class RecordMaker {
  readonly made: Sent[] = [];
  readonly #random: Random;
  readonly #perWithin: number;

  /** Timestamps advance by `within` every `perWithin` records. */
  constructor(random: Random, perWithin: number) {
    this.#random = random;
    this.#perWithin = perWithin;
  }

  /** At least `count` records, to be written to both regions at once. A tenth are copies. */
  batch(count: number): Sent[] {
    const from = this.made.length;
    const { below, pick } = this.#random;
    while (this.made.length < from + count) {
      const fields = this.#newRecord(pick(REGIONS), below(PARTITIONS));
      if (below(100) === 0) {
        this.#add({ ...fields, id: undefined, value: pick(IDLESS), kind: "with no id" });
        continue;
      }
      const original = this.#add(fields);
      if (below(9) === 0) this.#add(pick(this.#copiesFor(original)));
      // This record is a copy only under `order: false`.
      if (below(200) === 0) this.#add({ ...this.#older(), key: this.#key(), kind: "old id, another key" });
    }
    return this.made.slice(from);
  }

  /**
   * Events that are never copied. Each partition gets enough that one follows its earlier records through every shard.
   */
  markers(): Sent[] {
    const regions = REGIONS.flatMap((region) => Array.from({ length: 64 * PARTITIONS }, () => region));
    return regions.map((region, at) =>
      this.#add({ ...this.#newRecord(region, at % PARTITIONS), kind: "marker" }),
    );
  }

  #copiesFor(original: Sent): RecordFields[] {
    const older = this.#older();
    const elsewhere = ({ region }: Sent) => REGIONS.find((other) => other !== region)!;
    const partition = (older.partition + this.#random.between(1, PARTITIONS - 1)) % PARTITIONS;
    return [
      { ...original, kind: "copy within a batch" },
      { ...original, region: elsewhere(original), kind: "copy in both regions at once" },
      { ...older, kind: "later copy in the same partition" },
      { ...older, partition, kind: "later copy in another partition" },
      { ...older, partition, region: elsewhere(older), kind: "later copy in the other region" },
    ];
  }

  #older(): Sent {
    const reach = Math.min(this.made.length, COPY_AGE_MAX * this.#perWithin);
    for (;;) {
      const record = this.made.at(-1 - this.#random.below(reach))!;
      if (record.kind === "new") return record;
    }
  }

  #newRecord(region: Sent["region"], partition: number): RecordFields {
    const id = `${this.#random.below(2 ** 32).toString(36)}-${this.made.length}`;
    // With spaces and digits that parsing and printing it again would lose.
    return { region, partition, id, key: this.#key(), value: `{ "id": "${id}", "n": 1.50 }`, kind: "new" };
  }

  #key(): string | null {
    const user = this.#random.below(KEYS);
    return user < KEYS / 50 ? null : `user-${user}${user % 10 === 0 ? "\xfe" : ""}`;
  }

  #add({ region, partition, id, key, value, kind }: RecordFields): Sent {
    const serial = this.made.length;
    const timestamp = START_MS + Math.floor((serial / this.#perWithin) * WITHIN_MS);
    const headers: [string, string][] = [["serial", `${serial}`]];
    if (serial % 7 === 0) headers.push(["via", "\xc3("], ["via", ""]);
    const record = { serial, region, partition, id, key, value, headers, timestamp, kind };
    this.made.push(record);
    return record;
  }
}
