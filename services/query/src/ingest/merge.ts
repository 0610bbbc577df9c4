import { type Grant, requireRoom } from "@sketchd/async";
import {
  batchOfCell,
  type CellState,
  encodeGroup,
  horizonAt,
  LIMITS,
  PIECE_BYTES,
  shardOfGroup,
  type Sketch,
  SketchdError,
  windowOf,
} from "@sketchd/core";
import type { PooledBody } from "@sketchd/runtime";
import { SketchError } from "@sketchd/sketch";
import type { MergeAnswer } from "../answers.ts";
import { badRequest } from "../errors.ts";
import type { Cluster } from "../options.ts";
import { formatOf } from "../questions/export.ts";
import { formatTime } from "../questions/time/instants.ts";
import { requireWindow } from "../questions/time/range.ts";
import { GroupSelector, nameValues, type Where } from "../questions/where.ts";
import { write } from "./write.ts";

/** A bitmap's runs make it up to this many times as large as its body. */
const EXPANSION_MAX = 1024;
/** An imported sketch, its pieces, and their deltas. */
const COPIES = 3;

interface MergeRequest {
  readonly format: string;
  readonly where: Where;
  readonly at?: number;
  readonly body: PooledBody;
  /** Holds the memory of the imported sketch. */
  readonly grant: Grant;
}

/** Unions another program's sketch into one cell. */
export async function merge(cluster: Cluster, sketch: Sketch, request: MergeRequest): Promise<MergeAnswer> {
  const format = formatOf(sketch, request.format);
  const selector = new GroupSelector(sketch, request.where);
  selector.requireEveryField("merge");
  if (selector.count() > 1) throw badRequest("merge writes one cell, so it takes one value for each field");
  const [values = []] = selector.groups();
  if (Buffer.byteLength(values.join("")) > LIMITS.groupBytes) {
    throw badRequest(`a group's values may take ${LIMITS.groupBytes} bytes together`);
  }
  const window = windowAt(sketch, request.at);

  const { body, grant } = request;
  await grant.resize(COPIES * Math.min(body.byteLength * EXPANSION_MAX, LIMITS.requestBytes));
  let state: CellState;
  try {
    state = format.import(sketch, body.take());
  } catch (cause) {
    if (!(cause instanceof SketchError)) throw cause;
    throw new SketchdError(cause.code === "too_large" ? "too_large" : "bad_sketch", cause.message, { cause });
  }
  const group = encodeGroup(values);
  const pieces = sketch.type.storage.split?.(state, PIECE_BYTES) ?? [state.encode()];
  const cells = Array.from(pieces, (piece) => batchOfCell(window, group, piece));
  const bytes = COPIES * cells.reduce((sum, { states }) => sum + states.length, 0);
  requireRoom(bytes, "the sketch");
  grant.bytes = bytes;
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
