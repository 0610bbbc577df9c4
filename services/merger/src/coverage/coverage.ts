import {
  type Gap,
  gapsOfFormat1,
  mergeGaps,
  ownGap,
  type RegionWatermark,
  type SketchDelta,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Milestone } from "./freshness.ts";
import { ReportedPositions } from "./source-progress.ts";

/** What a shard knows of the delta that it applies. */
export interface Envelope {
  /** The region that it was copied from, or empty. */
  readonly peer: string;
  /** This region's name. */
  readonly region: string;
  readonly appendTime: number;
  /** Set if it was meant for topics that have been deleted since, so that its reports and watermarks don't hold here. */
  readonly isVoid: boolean;
  /** Whether the shard holds anything that format 1 wrote. */
  readonly hasFormat1: boolean;
}

export type Covered = Pick<Coverage, "asOf" | "peers" | "gaps">;

type StoredCoverage = Pick<
  pb.SketchState.$Properties,
  "topic" | "asOf" | "gaps" | "readTopics" | "peers" | "latenessMs"
>;

/**
 * Which events one shard holds for one sketch: all that were in the source at `asOf`, and in each peer's at the
 * `asOf` of its watermark, but for those of the gaps. It is checkpointed with the cells, and so outlives an owner.
 */
export class Coverage {
  /** Unset until the sketch has first caught up with `#topic`. */
  #asOf: number | undefined;
  #topic: string;
  /**
   * Those that this shard found itself; a peer's own come with its watermark. They stay when their windows expire here,
   * since a peer may retain those for longer. Answers leave them out.
   */
  #gaps: Gap[];
  #latenessMs: number;
  readonly #watermarks: Map<string, RegionWatermark>;
  readonly #progress: ReportedPositions;

  constructor(stored: pb.SketchState) {
    this.#asOf = stored.asOf ?? undefined;
    this.#topic = stored.topic;
    this.#latenessMs = stored.latenessMs;
    this.#gaps = mergeGaps([...(stored.gaps as Gap[]), ...gapsOfFormat1(stored)]);
    this.#watermarks = new Map(
      Object.entries(stored.peers).map(([peer, watermark]) => [peer, decodeMark(watermark, peer)]),
    );
    this.#progress = new ReportedPositions(stored.readTopics);
  }

  toStored(): StoredCoverage {
    const [readTopics, peers] = [this.#progress.toStored(), Object.fromEntries(this.#watermarks)];
    return {
      topic: this.#topic,
      asOf: this.#asOf,
      gaps: this.#gaps,
      latenessMs: this.#latenessMs,
      readTopics,
      peers,
    };
  }

  get asOf(): number | undefined {
    return this.#asOf;
  }

  /** Each peer's `asOf`. */
  get peers(): Record<string, { asOf: number }> {
    return Object.fromEntries(Array.from(this.#watermarks, ([peer, { asOf }]) => [peer, { asOf }]));
  }

  /** Those of all regions. */
  get gaps(): Gap[] {
    return mergeGaps([...this.#widenedGaps(), ...[...this.#watermarks.values()].flatMap(unaccepted)]);
  }

  /** Whether it holds events of a topic that can no longer be read. */
  get hasFormerTopics(): boolean {
    return this.#progress.hasFormerTopics;
  }

  /**
   * What a peer that has copied this shard's deltas so far lacks; what this shard failed to copy is not among that.
   * `horizon` is that of the present `retain`. Events that expired before it are ones that a peer may retain.
   */
  watermark(asOf: number, horizon: number): RegionWatermark {
    const gaps = this.#widenedGaps()
      .filter(({ cause }) => cause !== "peer_retention")
      .map((gap): Gap =>
        gap.cause === "expired" && gap.to <= horizon ? { ...gap, cause: "peer_retention" } : gap,
      );
    return { asOf, gaps, topicId: this.#progress.idOf(this.#topic) };
  }

  /** Takes the latest milestone of the sketch's topic that the shard's deltas have reached, if there is one. */
  advance(topic: string, reached: Milestone | undefined): void {
    if (topic !== this.#topic) [this.#topic, this.#asOf] = [topic, undefined];
    if (reached && reached.time > (this.#asOf ?? 0) && this.#progress.accountsFor(topic, reached.bounds))
      this.#asOf = reached.time;
  }

  apply(
    { gaps, acceptGaps, report, watermark, peerHorizon, latenessMs = 0 }: SketchDelta,
    envelope: Envelope,
  ): void {
    const { peer, appendTime: now } = envelope;
    this.#latenessMs = Math.max(this.#latenessMs, latenessMs);
    if (gaps?.length) this.addGaps(gaps);
    if (acceptGaps) this.#accept();
    if (envelope.isVoid) return;

    const found = report ? this.#progress.apply(report, now, envelope.hasFormat1) : [];
    if (found.length > 0) this.#gaps = mergeGaps([...this.#gaps, ...found], (a, b) => a + b);
    if (peer && peerHorizon) {
      const from = this.#watermarks.get(peer)?.asOf ?? -Infinity;
      if (from < peerHorizon)
        this.addGaps([{ ...ownGap("peer_retention", from, peerHorizon, now), region: peer }]);
    }
    if (peer && watermark) this.#takeMark(decodeMark(watermark, peer, envelope.region), envelope);
  }

  addGaps(gaps: readonly Gap[]): void {
    this.#gaps = mergeGaps([...this.#gaps, ...gaps]);
  }

  /** A gap between two records has their timestamps as its edges. Its events may be as late as any that was read. */
  #widenedGaps(): Gap[] {
    const isBetweenRecords = ({ cause, region }: Gap): boolean =>
      !region && (cause === "deleted" || cause === "recreated");
    return this.#gaps.map((gap) =>
      isBetweenRecords(gap) ? { ...gap, from: gap.from - this.#latenessMs } : gap,
    );
  }

  #accept(): void {
    this.#gaps = [];
    for (const [peer, watermark] of this.#watermarks) {
      const acceptedUntil = Math.max(
        watermark.acceptedUntil ?? 0,
        ...watermark.gaps.map(({ noticedAt }) => noticedAt),
      );
      this.#watermarks.set(peer, { ...watermark, acceptedUntil });
    }
  }

  #takeMark(watermark: RegionWatermark, { peer, appendTime: now }: Envelope): void {
    const former = this.#watermarks.get(peer);
    // A replicator that starts over repeats old watermarks.
    if (former && watermark.asOf < former.asOf) return;
    if (former?.installation && former.installation !== watermark.installation) {
      // A peer that was rebuilt has forgotten its gaps. Unless it can read its source again, the last events are gone too.
      const isReread = watermark.topicId !== "" && watermark.topicId === former.topicId;
      const unsent = { ...ownGap("recreated", former.asOf, watermark.asOf + 1, now), region: peer };
      this.addGaps([...unaccepted(former), ...(isReread ? [] : [unsent])]);
    }
    this.#watermarks.set(peer, { ...watermark, acceptedUntil: former?.acceptedUntil });
  }
}

function unaccepted({ gaps, acceptedUntil = 0 }: RegionWatermark): Gap[] {
  return gaps.filter(({ noticedAt }) => noticedAt > acceptedUntil);
}

/** Puts a watermark's gaps in this region's terms, if `region` names it. A stored watermark has them so already. */
function decodeMark(fields: pb.RegionWatermark.$Properties, peer: string, region?: string): RegionWatermark {
  const stored = new pb.RegionWatermark(fields);
  const translate = (gap: Gap): Gap => ({
    ...gap,
    region: gap.region === region ? "" : gap.region || peer,
  });
  const gaps = mergeGaps(stored.gaps as Gap[]);
  const { asOf, topicId, installation, acceptedUntil } = stored;
  const all = [
    ...(region === undefined ? gaps : gaps.map(translate)),
    ...gapsOfFormat1(stored).map(translate),
  ];
  return { asOf, gaps: all, topicId, installation, acceptedUntil };
}
