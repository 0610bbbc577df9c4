import type { VNode } from "preact";
import type { Dated, StatusAnswer } from "../data/api.ts";
import type { Live } from "../data/live.ts";
import { formatAge, formatBytes, formatNumber, formatTime } from "../format.ts";
import { isBehind } from "../freshness.tsx";
import { Answer, Notice, Panel } from "../panel.tsx";
import { DedupeStages } from "./dedupe.tsx";
import { findingsOf } from "./findings.ts";
import { Table } from "./table.tsx";

type Status = Dated<StatusAnswer>;

const FAILURES: Record<string, string> = { unreachable: "No connection", forbidden: "Access refused" };

/** Lists the counters that aren't 0, each followed by its name. */
function skipped(counters: Record<string, number | null>): string {
  const entries = Object.entries(counters);
  if (entries.some(([, count]) => count === null)) return formatNumber(null);
  const parts = entries.filter(([, count]) => count).map(([name, count]) => `${formatNumber(count)} ${name}`);
  return parts.join(", ") || "none";
}

function Age({ asOf, now }: { asOf: string | null; now: number }): VNode {
  return (
    <span class={`dot ${isBehind(asOf, now) ? "warn" : "good"}`} title={asOf ?? undefined}>
      {asOf ? formatAge(now - Date.parse(asOf)) : "unknown"}
    </span>
  );
}

function Shards({ shards }: Pick<Status, "shards">): VNode {
  const up = shards.filter(({ error, readable }) => !error || readable);
  const tone = up.length < shards.length ? "bad" : shards.some(({ error }) => error) ? "warn" : "good";
  const hasStandbys = shards.some(({ standbys }) => standbys);
  const bytes = up.reduce((sum, { memoryBytes = 0 }) => sum + memoryBytes, 0);
  return (
    <details>
      <summary>
        <span class={`dot ${tone}`}>
          {up.length} of {shards.length} shards up, holding {formatBytes(bytes)}
        </span>
      </summary>
      <Table
        headings={["Shard", "Merger", ...(hasStandbys ? ["Standbys"] : []), "Offset", "Checkpoint", "State"]}
        rows={shards.map(
          ({ shard, owner, standbys, offset, checkpointOffset, memoryBytes = 0, error, readable }) => [
            String(shard),
            owner ?? (error ? "none" : "this process"),
            ...(hasStandbys ? [standbys?.join(", ") ?? "none"] : []),
            formatNumber(offset),
            formatNumber(checkpointOffset),
            readable ? (
              <span class="dot warn">read-only, on a standby</span>
            ) : (
              <span class={`dot ${error ? "bad" : "good"}`}>
                {error ?? `up, ${formatBytes(memoryBytes)}`}
              </span>
            ),
          ],
        )}
      />
    </details>
  );
}

function Report({ status, zone }: { status: Status; zone: string }): VNode {
  const { sketches, sources, peers, outputs = {}, shards, answeredAt } = status;
  return (
    <>
      {findingsOf(status, zone).map(({ tone, subject, text }, index) => (
        <Notice key={index} tone={tone} title={subject}>
          {text}
        </Notice>
      ))}
      <Table
        headings={["Sketch", "As of", "Offsets to read", "Events added", "Skipped"]}
        rows={Object.entries(sketches).map(
          ([name, { asOf, lag, added, filtered, missingKey, badKey, expired }]) => [
            name,
            <Age asOf={asOf} now={answeredAt} />,
            formatNumber(lag),
            formatNumber(added),
            skipped({
              "filtered out": filtered,
              "with no key": missingKey,
              "with a bad key": badKey,
              expired,
            }),
          ],
        )}
      />
      <Table
        headings={["Source", "Topic", "Partitions", "Last rejection", "Skipped"]}
        rows={Object.entries(sources).map(
          ([name, { topic, partitions, rejected, tombstone, lastRejection: last }]) => [
            name,
            topic ?? "none, posts only",
            partitions ?? "–",
            last ? `${last.reason} (partition ${last.partition}, offset ${last.offset})` : "–",
            skipped({ rejected, tombstones: tombstone }),
          ],
        )}
      />
      <Table
        headings={["Peer region", "Complete as of"]}
        rows={Object.entries(peers).map(([name, { asOf }]) => [name, <Age asOf={asOf} now={answeredAt} />])}
      />
      <Table
        headings={["Output", "Topic", "Run by", "Sent until"]}
        rows={Object.entries(outputs).map(([name, { topic, owner, sentUntil }]) => [
          name,
          topic,
          owner ?? "no process",
          sentUntil ? formatTime(sentUntil, zone) : "–",
        ])}
      />
      <DedupeStages dedupe={status.dedupe} />
      <Shards shards={shards} />
    </>
  );
}

interface HealthProps {
  live: Live<Status>;
  zone: string;
}

export function Health({ live, zone }: HealthProps): VNode {
  return (
    <Panel title="Pipeline" kind="health">
      <Answer live={live}>{(status) => <Report status={status} zone={zone} />}</Answer>
    </Panel>
  );
}

/** Summarizes the pipeline's health in a word or two. */
export function HealthBadge({ live: { value, problem, outdated }, zone }: HealthProps): VNode {
  if (problem) return <span class="badge dot bad">{FAILURES[problem.code] ?? "No status"}</span>;
  if (!value || outdated) return <span class="badge dot">Connecting…</span>;
  const findings = findingsOf(value, zone);
  if (findings.length === 0) return <span class="badge dot good">Live and healthy</span>;
  return (
    <button
      class={`badge dot ${findings.some(({ tone }) => tone === "bad") ? "bad" : "warn"}`}
      onClick={() => document.querySelector<HTMLElement>(".health")?.focus()}
    >
      {findings.length} {findings.length === 1 ? "warning" : "warnings"}
    </button>
  );
}
