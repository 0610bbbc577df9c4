// The keys and values of an output's records. Consumers and compaction compare keys by their bytes, so the order of
// their fields never changes.
import { decodeGroup, encodeGroup, type KeyedRecord } from "@sketchd/core";
import type { Estimate } from "@sketchd/sketch";
import { z } from "zod";
import { nameValues } from "../../questions/where.ts";

export interface OutputRow extends Estimate {
  /** The values of the output's `by` fields, as `encodeGroup` writes them. */
  readonly group: string;
}

/** What the rows of one answer have in common. Times are formatted. */
export interface RowContext {
  readonly start: string;
  readonly end: string;
  readonly complete: boolean;
  readonly asOf: string;
}

/** A record of a step that was read back. It has no `row` if it is a tombstone. */
export interface SentRecord {
  readonly start: number;
  readonly group: string;
  readonly row: { readonly count: number; readonly complete: boolean } | undefined;
}

const stepKey = z.object({ group: z.record(z.string(), z.string().nullable()), start: z.iso.datetime() });
const sentRow = z.object({ count: z.number(), complete: z.boolean() });

export class RecordFormat {
  readonly #output: string;
  readonly #by: readonly string[];
  readonly #keyPrefix: string;

  constructor(output: string, by: readonly string[]) {
    this.#output = output;
    this.#by = by;
    this.#keyPrefix = `{"output":${JSON.stringify(output)},`;
  }

  ofStep(row: OutputRow, context: RowContext): KeyedRecord {
    return this.#record(row, context, context.start);
  }

  /** The key has no time, so all crossings of a group are in one partition, in their order. */
  ofCrossing(row: OutputRow, context: RowContext): KeyedRecord {
    return this.#record(row, context, undefined);
  }

  tombstone(group: string, start: string): KeyedRecord {
    return { key: this.#key(nameValues(this.#by, decodeGroup(group)), start), value: undefined };
  }

  /** Returns undefined for a record of another output or producer, or of this output under another `by`. */
  parse({ key, value }: KeyedRecord): SentRecord | undefined {
    const fields = key.startsWith(this.#keyPrefix) ? stepKey.safeParse(parseJson(key)).data : undefined;
    if (!fields) return undefined;
    const values = this.#by.map((field) => fields.group[field] ?? null);
    if (this.#key(nameValues(this.#by, values), fields.start) !== key) return undefined;
    const row = value === undefined ? undefined : sentRow.safeParse(parseJson(value)).data;
    return { start: Date.parse(fields.start), group: encodeGroup(values), row };
  }

  #record(
    row: OutputRow,
    { start, end, complete, asOf }: RowContext,
    keyStart: string | undefined,
  ): KeyedRecord {
    const [{ count, lower, upper }, group] = [row, nameValues(this.#by, decodeGroup(row.group))];
    const value = { output: this.#output, group, start, end, count, lower, upper, complete, asOf };
    return { key: this.#key(group, keyStart), value: JSON.stringify(value) };
  }

  #key(group: object, start: string | undefined): string {
    return JSON.stringify({ output: this.#output, group, start });
  }
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
