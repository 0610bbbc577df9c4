import type * as Answers from "./answers.ts";
import { type Call, Connection } from "./connection.ts";
import { lookUpInParts } from "./contains.ts";
import { badRequest } from "./errors.ts";
import { toJson } from "./json.ts";
import type * as Options from "./options.ts";
import { checked, pathOf } from "./parameters.ts";
import { postInParts } from "./post.ts";
import { bytesIn, freshnessIn, rowsIn } from "./streams.ts";

const TYPES = {
  json: "application/json",
  bytes: "application/octet-stream",
  backup: "application/vnd.sketchd.backup",
} as const;
const ROW_TYPES = { csv: "text/csv", ndjson: "application/x-ndjson" } as const;

/** Makes a client of the server at `url`. It sends nothing until it is called, and needs no closing. */
export function connect(options: Options.ConnectOptions): Client {
  return new Client(options);
}

function callOf(sketch: string, name: string, { signal, ...parameters }: Options.CallOptions): Call {
  return { path: pathOf("sketches", sketch, name, parameters), signal };
}

/** Every call fails with a `SketchdError`. */
export class Client {
  readonly #connection: Connection;

  constructor(options: Options.ConnectOptions) {
    this.#connection = new Connection(options);
  }

  /**
   * Adds any number of events, and resolves once they are durable and visible. A bad event is no error: it counts as
   * `rejected`, and the `line` in `errors` is its position, from 1.
   */
  post(
    source: string,
    events: Iterable<object> | AsyncIterable<object>,
    { signal }: Options.CallOptions = {},
  ): Promise<Answers.PostAnswer> {
    return postInParts(events, (lines) => this.postBody(source, lines, { type: ROW_TYPES.ndjson, signal }));
  }

  /** Adds events that are already serialized, in one request of at most 32 MiB. */
  async postBody(
    source: string,
    content: string | Uint8Array,
    { type, signal }: Options.BodyOptions,
  ): Promise<Answers.PostAnswer> {
    const call = { path: pathOf("sources", source, "events"), body: { type, content }, signal };
    return this.#connection.json<Answers.PostAnswer>(call, "accepted");
  }

  /** Counts distinct keys. The answer has at most 10,000 rows; `rows` has no such limit. */
  async count(sketch: string, options: Options.CountOptions = {}): Promise<Answers.CountAnswer> {
    return this.#connection.json<Answers.CountAnswer>(callOf(sketch, "count", options), "count");
  }

  /** Yields the rows of a count, however many. If the stream is cut, the loop throws. */
  rows(sketch: string, options: Options.RowsOptions): AsyncGenerator<Options.Row, void> {
    return rowsIn(this.rowBytes(sketch, { ...options, format: "ndjson" }));
  }

  /** Like `rows`, but yields the bytes of a CSV or NDJSON file. */
  async *rowBytes(
    sketch: string,
    { format, onFreshness, ...options }: Options.StreamOptions,
  ): AsyncGenerator<Uint8Array, void> {
    if (!Object.hasOwn(ROW_TYPES, format)) throw badRequest('format must be "csv" or "ndjson"');
    const call = { ...callOf(sketch, "count", options), accept: ROW_TYPES[format] };
    const response = await this.#connection.open(call);
    try {
      onFreshness?.(freshnessIn(response));
    } catch (error) {
      // The server has only a few streams to give.
      response.cancel();
      throw error;
    }
    yield* this.#connection.chunks(call, response);
  }

  /** Tells whether each of any number of keys was seen. */
  async contains(
    sketch: string,
    keys: readonly Options.Key[],
    { signal, ...question }: Options.QuestionOptions = {},
  ): Promise<Answers.ContainsAnswer> {
    const path = pathOf("sketches", sketch, "contains");
    return lookUpInParts(keys, checked(question), (content) =>
      this.#connection.json<Answers.ContainsAnswer>(
        { path, body: { type: TYPES.json, content }, signal },
        "present",
      ),
    );
  }

  /** Counts the union, intersection or difference of sets. */
  async compare({ signal, ...comparison }: Options.CompareOptions): Promise<Answers.CompareAnswer> {
    comparison.sets?.forEach(checked);
    const body = { type: TYPES.json, content: toJson(comparison) };
    return this.#connection.json<Answers.CompareAnswer>({ path: "/v1/compare", body, signal }, "count");
  }

  /** Returns the union of the chosen cells, in Redis's or Roaring's format. */
  async export(sketch: string, options: Options.ExportOptions): Promise<Options.ExportAnswer> {
    const call = { ...callOf(sketch, "export", options), accept: TYPES.bytes };
    const response = await this.#connection.open(call);
    return { bytes: await bytesIn(this.#connection.chunks(call, response)), ...freshnessIn(response) };
  }

  /** Adds a set in Redis's or Roaring's format to one cell. */
  async merge(
    sketch: string,
    bytes: Uint8Array,
    options: Options.MergeOptions,
  ): Promise<Answers.MergeAnswer> {
    const call = { ...callOf(sketch, "merge", options), body: { type: TYPES.bytes, content: bytes } };
    return this.#connection.json<Answers.MergeAnswer>(call, "group");
  }

  /** Shows what `deleteCells` would remove. */
  async describeCells(sketch: string, options: Options.CellsOptions = {}): Promise<Answers.CellsAnswer> {
    return this.#connection.json<Answers.CellsAnswer>(callOf(sketch, "cells", options), "where");
  }

  /** Deletes the chosen cells for good, in every region. With `{}` it deletes all of the sketch's cells. */
  async deleteCells(sketch: string, options: Options.CellsOptions): Promise<Answers.DeleteAnswer> {
    if (typeof options !== "object" || !options) throw badRequest("give the cells to delete, or {} for all");
    const call: Call = { ...callOf(sketch, "cells", options), method: "DELETE" };
    return this.#connection.json<Answers.DeleteAnswer>(call, "where");
  }

  /** Forgets a sketch's gaps, once its events have been sent again or written off. */
  async acceptGaps(sketch: string, options: Options.CallOptions = {}): Promise<Answers.AcceptAnswer> {
    const call: Call = { ...callOf(sketch, "gaps", options), method: "DELETE" };
    return this.#connection.json<Answers.AcceptAnswer>(call, "accepted");
  }

  /** Yields the bytes of a backup file. If the stream is cut, the loop throws. It needs the write token. */
  backup({ signal }: Options.CallOptions = {}): AsyncGenerator<Uint8Array, void> {
    return this.#connection.chunks({ path: "/v1/backup", accept: TYPES.backup, signal });
  }

  /** Reports on sources, sketches and shards, also while some are down. */
  status({ signal }: Options.CallOptions = {}): Promise<Answers.StatusAnswer> {
    return this.#connection.json<Answers.StatusAnswer>({ path: "/v1/status", signal }, "shards");
  }

  sketches({ signal }: Options.CallOptions = {}): Promise<Answers.SketchesAnswer> {
    return this.#connection.json<Answers.SketchesAnswer>({ path: "/v1/sketches", signal }, "sketches");
  }

  sources({ signal }: Options.CallOptions = {}): Promise<Answers.SourcesAnswer> {
    return this.#connection.json<Answers.SourcesAnswer>({ path: "/v1/sources", signal }, "sources");
  }
}
