// What callers pass in. The names are those of the HTTP API's parameters.
import type { CountAnswer, Freshness } from "./answers.ts";

export interface ConnectOptions {
  /** Such as `http://127.0.0.1:7480`. It may have a path, as behind a proxy. */
  readonly url: string | URL;
  /** The read or the write token, if the server has `auth`. */
  readonly token?: string | undefined;
  /** For how long a request that gets a 503 is repeated. The default is 30,000, and 0 never repeats one. */
  readonly retryForMs?: number | undefined;
  /** Makes the requests, in place of `node:http` in Node and of the global `fetch` elsewhere. */
  readonly fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
}

export interface CallOptions {
  /** Ends the call, with its retries, in an error whose code is `aborted`. */
  readonly signal?: AbortSignal | undefined;
}

/** A whole number beyond `Number.MAX_SAFE_INTEGER` must be a bigint or a string. */
export type Value = string | number | bigint | boolean;

/** A composite key is an array of its parts. */
export type Key = Value | readonly Value[];

/** A value, or a list of values, for each of some `by` fields. Null selects the group that lacks the field. */
export type Where = Readonly<Record<string, Value | null | readonly (Value | null)[]>>;

/** A date, epoch milliseconds, ISO 8601, `now`, or a time before now such as `-24h`. */
export type Time = Date | number | string;

/** Chooses windows and groups. */
export interface Cells {
  /** Inclusive. */
  readonly from?: Time | undefined;
  /** Exclusive. */
  readonly to?: Time | undefined;
  readonly where?: Where | undefined;
}

/** How stale or incomplete an answer may be. */
export interface Tolerance {
  /** Refuses an answer whose `asOf`, or a peer's, is older than this duration, such as `5s`. */
  readonly maxLag?: string | undefined;
  /** Takes the place of `maxLag` for peers. `any` lifts the bound. */
  readonly maxPeerLag?: string | undefined;
  /** Gives what there is, with `complete: false`, in place of the error `incomplete`. */
  readonly partial?: boolean | undefined;
}

export interface QuestionOptions extends Cells, Tolerance, CallOptions {}

export interface CountOptions extends QuestionOptions {
  /** Gives a row for each combination of these fields' values. */
  readonly by?: readonly string[] | undefined;
  /** Keeps the largest groups, of each step if there are steps. */
  readonly top?: number | undefined;
  /** Keeps the rows whose count is at least this. */
  readonly min?: number | undefined;
  /** Gives a row for each step, such as `1h`, `1d`, `1w` or `1mo`. */
  readonly step?: string | undefined;
  /** Makes each row cover this much time, such as `7d`, ending with its step. */
  readonly rolling?: string | undefined;
  /** The time zone of days, weeks and months, and of times with no offset. The default is UTC. */
  readonly tz?: string | undefined;
}

export type Row = NonNullable<CountAnswer["rows"]>[number];

export interface RowsOptions extends CountOptions {
  /** Is told, before the first row, how fresh and how complete the rows are. */
  readonly onFreshness?: ((freshness: Freshness) => void) | undefined;
}

export interface StreamOptions extends RowsOptions {
  readonly format: "csv" | "ndjson";
}

export interface ComparedSet extends Cells {
  readonly sketch: string;
}

export interface CompareOptions extends Tolerance, CallOptions {
  /** `subtract` is the first set less the rest. */
  readonly op: "union" | "intersect" | "subtract";
  readonly sets: readonly ComparedSet[];
}

export interface BodyOptions extends CallOptions {
  readonly type: "application/x-ndjson" | "application/json" | "text/csv" | "text/tab-separated-values";
}

/** `redis` is for an HLL, and `roaring` for a bitmap. */
export type SetFormat = "redis" | "roaring";

export interface ExportOptions extends QuestionOptions {
  readonly format: SetFormat;
}

export interface ExportAnswer extends Freshness {
  bytes: Uint8Array;
}

export interface MergeOptions extends CallOptions {
  readonly format: SetFormat;
  /** One value for each of the sketch's `by` fields. */
  readonly where?: Where | undefined;
  /** A time in the cell's window, if the sketch has windows. */
  readonly at?: Time | undefined;
}

export interface CellsOptions extends Cells, CallOptions {}
