import type { VNode } from "preact";
import type { Dated, StatusAnswer } from "../data/api.ts";
import { formatAge, formatNumber } from "../format.ts";
import type { Finding } from "./findings.ts";
import { Table } from "./table.tsx";

/** A loss is permanent, so its warning ends after this long. The table still shows it. */
const LOSS_WARNS_MS = 7 * 86_400_000;

export function dedupeFindings({ dedupe = {}, answeredAt }: Dated<StatusAnswer>): Finding[] {
  return Object.entries(dedupe).flatMap(([name, { problems, lastLoss }]) => {
    const subject = `Dedupe ${name}`;
    const findings = problems.map((text): Finding => ({ tone: "bad", subject, text }));
    const ageMs = lastLoss ? answeredAt - Date.parse(lastLoss.noticedAt) : Infinity;
    if (lastLoss && ageMs < LOSS_WARNS_MS)
      findings.push({ tone: "warn", subject, text: `${lastLoss.detail} (noticed ${formatAge(ageMs)})` });
    return findings;
  });
}

export function DedupeStages({ dedupe = {} }: Pick<StatusAnswer, "dedupe">): VNode {
  return (
    <Table
      headings={["Dedupe stage", "Offsets to read", "Forwarded", "Copies", "With no id", "Offsets lost"]}
      rows={Object.entries(dedupe).map(([name, { lag, forwarded, duplicate, idless, lost, lastLoss }]) => [
        name,
        ...[lag, forwarded, duplicate, idless].map((count) => formatNumber(count)),
        lastLoss && !lost ? "perhaps some" : formatNumber(lost),
      ])}
    />
  );
}
