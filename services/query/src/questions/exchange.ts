// Sketches to and from other programs' formats.
import {
  batchOfCell,
  type CellState,
  encodeGroup,
  type ExchangeFormat,
  horizonAt,
  LIMITS,
  PIECE_BYTES,
  shardOfGroup,
  type Sketch,
  SketchdError,
  windowOf,
} from "@sketchd/core";
import { SketchError } from "@sketchd/sketch";
import type { Freshness, MergeAnswer } from "../answers.ts";
import type { Cluster } from "../options.ts";
import { freshnessOf, type Question, unionOf } from "./shard-results.ts";
import { badRequest, quote } from "../refusals.ts";
import { formatTime } from "./time/instants.ts";
import { requireWindow } from "./time/range.ts";
import { gatherTotals } from "./totals.ts";
import { countGroups, groupsOf, nameValues, pinsOf, requireAllPinned, type Where } from "./where.ts";
import { write } from "../ingest/write.ts";

export interface Import {
  readonly format: string;
  readonly where: Where;
  readonly at?: number;
  readonly bytes: Uint8Array;
}

function formatOf({ name, type }: Sketch, wanted: string): ExchangeFormat<CellState, unknown> {
  const format = type.formats.get(wanted);
  if (format) return format;
  const known = [...type.formats.keys()].join(", ") || "none";
  throw badRequest(`sketch "${name}" has no format ${quote(wanted)}; type ${type.name} has ${known}`);
}

/** The union of the matching cells. */
export async function exportUnion(
  cluster: Cluster,
  sketch: Sketch,
  question: Question & { readonly format: string },
): Promise<Freshness & { bytes: Uint8Array }> {
  const format = formatOf(sketch, question.format);
  const gathered = await gatherTotals(cluster, sketch, question);
  const totals = gathered.parts.map((part) => part.total);
  try {
    return {
      bytes: format.export(sketch, unionOf(sketch, totals)),
      ...freshnessOf(cluster.layout, gathered),
    };
  } catch (cause) {
    if (!(cause instanceof SketchError && cause.code === "too_large")) throw cause;
    throw badRequest(`${cause.message}; narrow the export with where or a shorter range`);
  }
}

/** Unions another program's sketch into one cell. */
export async function merge(cluster: Cluster, sketch: Sketch, request: Import): Promise<MergeAnswer> {
  const format = formatOf(sketch, request.format);
  const pins = pinsOf(sketch, request.where);
  requireAllPinned(sketch, pins, "merge");
  if (countGroups(pins) > 1) throw badRequest("merge writes one cell, so it takes one value for each field");
  const [values = []] = groupsOf(pins);
  if (Buffer.byteLength(values.join("")) > LIMITS.groupBytes) {
    throw badRequest(`a group's values may take ${LIMITS.groupBytes} bytes together`);
  }
  const window = windowAt(sketch, request.at);

  let state: CellState;
  try {
    state = format.import(sketch, request.bytes);
  } catch (cause) {
    if (!(cause instanceof SketchError)) throw cause;
    throw new SketchdError(cause.code === "too_large" ? "too_large" : "bad_sketch", cause.message, { cause });
  }
  const group = encodeGroup(values);
  const pieces = sketch.type.storage.split?.(state, PIECE_BYTES) ?? [state.encode()];
  const cells = Array.from(pieces, (piece) => batchOfCell(window, group, piece));
  const delta = { id: sketch.id, type: sketch.type.name, cells };
  await write(cluster, new Map([[shardOfGroup(sketch, group, cluster.layout.shards), [delta]]]));
  const fields = sketch.by.map((field) => field.name);
  return { group: nameValues(fields, values), window: request.at === undefined ? null : formatTime(window) };
}

function windowAt(sketch: Sketch, at: number | undefined): number {
  if (at === undefined) {
    if (sketch.windowMs === undefined) return 0;
    throw badRequest(`sketch "${sketch.name}" has windows, so merge needs at=TIME to choose one`);
  }
  requireWindow(sketch, "at");
  const now = Date.now();
  const horizon = horizonAt(sketch, now);
  if (at < horizon) {
    throw badRequest(`at has expired: sketch "${sketch.name}" keeps nothing before ${formatTime(horizon)}`);
  }
  if (at > now + LIMITS.aheadMs) throw badRequest(`at (${formatTime(at)}) is more than a day ahead`);
  return windowOf(sketch, at);
}
