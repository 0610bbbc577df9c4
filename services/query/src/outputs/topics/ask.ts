// What an output asks of the shards. Nothing here retries.
import { everyShard, type Gap, SketchdError } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import { countRows, type RowPage } from "../../questions/count-rows.ts";
import type { CountQuestion } from "../../questions/count.ts";
import { gapsIn } from "../../questions/gaps.ts";
import { peerWatermark } from "../../questions/peers.ts";
import { earliestAsOf, select } from "../../questions/shard-results.ts";
import type { Range } from "../../questions/time/range.ts";
import type { Where } from "../../questions/where.ts";
import type { Session } from "./session.ts";

/** The most groups that one question names, and about the most characters that they have together. */
const LISTED = { groupsMax: 20_000, charsMax: 2 ** 20 };
const NO_WINDOWS: Range = { from: 0, to: 0 };

/** Asks about some of the output's rows only. */
export interface Narrowing {
  readonly where?: Where;
  readonly groups?: ReadonlySet<string> | undefined;
}

/** What all shards hold of the sketch. */
export interface Observed {
  readonly asOf: number;
  /** The earliest of the peers' watermarks, or Infinity if there is no peer. */
  readonly peersAsOf: number;
  readonly horizon: number;
  /** It has those that have expired too. */
  readonly gaps: readonly Gap[];
}

/** The output's question about one range of time. An incomplete answer is no error. */
export async function* askRows(
  { cluster, sketch, question, signal }: Session,
  { groups, ...rest }: Narrowing & Pick<CountQuestion, "from" | "to" | "appliedOffsets">,
): AsyncGenerator<RowPage> {
  const asked = { ...question, series: undefined, partial: true, ...rest };
  for (const listed of groups && question.by.length > 0 ? listsOf(groups) : [undefined])
    yield* countRows(cluster, sketch, { ...asked, groups: listed }, signal);
}

export async function observe(session: Session): Promise<Observed> {
  const results = await probe(session, NO_WINDOWS);
  const asOf = earliestAsOf(results);
  if (asOf === -Infinity)
    throw new SketchdError(
      "catching_up",
      `sketch "${session.sketch.name}" has not yet caught up with its topic`,
    );
  return {
    asOf,
    peersAsOf: Math.min(...session.cluster.layout.peers.map((peer) => peerWatermark(peer, results))),
    horizon: Math.max(...results.map(({ horizon }) => horizon)),
    gaps: gapsIn(results),
  };
}

/** Every later question sees the deltas before these offsets, since a shard's next owner replays them before it answers. */
export async function untilApplied(session: Session, offsets: readonly number[]): Promise<void> {
  await probe(session, NO_WINDOWS, offsets);
}

/** The first window at or after `from` that holds any cell, or Infinity. */
export async function firstWindowFrom(session: Session, from: number): Promise<number> {
  const results = await probe(session, { from, to: Infinity });
  return Math.min(...results.map(({ firstWindow }) => firstWindow ?? Infinity));
}

function probe(
  { cluster, sketch }: Session,
  range: Range,
  offsets?: readonly number[],
): Promise<pb.ShardResult[]> {
  return Promise.all(
    everyShard(cluster.layout).map((shard) =>
      select(cluster, shard, sketch, range, { appliedOffset: offsets?.[shard] }),
    ),
  );
}

function* listsOf(groups: Iterable<string>): Generator<string[]> {
  let [list, chars] = [[] as string[], 0];
  for (const group of groups) {
    chars += group.length;
    if (list.push(group) < LISTED.groupsMax && chars < LISTED.charsMax) continue;
    yield list;
    [list, chars] = [[], 0];
  }
  if (list.length > 0) yield list;
}
