// The outputs that run through the faults, and the check of their topics.
import { listAt } from "@sketchd/core";
import { apiAt, until } from "../support/index.ts";
import { latestOf, type OutputMessage, readOutputTopic } from "../support/output-topics.ts";
import type { Checker } from "./checker.ts";
import type { Cluster } from "./cluster.ts";
import { type Event, slotOf, startOf } from "./events.ts";
import { windowRangesOf } from "./questions.ts";

export const THRESHOLD = 40;
const SETTLE_MS = 90_000;

const STEPS = {
  hours: { sketch: "visitors" },
  kept: { sketch: "pruned" },
  best: { sketch: "pruned", top: 3 },
};

export function outputsOf(prefix: string) {
  const hourly = { by: ["page"], step: "1h", topic: `${prefix}-rows` };
  return {
    ...Object.fromEntries(Object.entries(STEPS).map(([name, own]) => [name, { ...hourly, ...own }])),
    // The events are from 2024.
    crowded: { sketch: "slots", by: ["slot"], over: "36500d", min: THRESHOLD, topic: `${prefix}-alerts` },
  };
}

/** A row that the API gives to an output's question. A threshold's has no `start`. */
interface Row {
  output: string;
  group: Record<string, string>;
  start?: string;
  count: number;
}

const nameOf = ({ output, group, start }: Omit<Row, "count">) =>
  group.slot
    ? `${output}'s slot ${group.slot}`
    : `${output}'s row ${group.page.replace(/x+$/, "")} at ${start}`;

/** How the last records differ from the API's rows. A crossing's count is that of its own time. */
export function differencesOf(messages: readonly OutputMessage[], rows: readonly Row[]): string[] {
  const last = new Map(latestOf(messages).map((record) => [nameOf(record), record]));
  const differences = rows.flatMap((row) => {
    const [name, record] = [nameOf(row), last.get(nameOf(row))];
    last.delete(name);
    if (!record) return `the topic omits ${name}`;
    if (!record.complete) return `${name} stays incomplete`;
    const isRight = row.start ? record.count === row.count : record.count >= THRESHOLD;
    return isRight ? [] : `${name} ends at ${record.count}, and the API has ${row.count}`;
  });
  return [...differences, ...Array.from(last.keys(), (name) => `the topic invents ${name}`)];
}

/** Checks every record, as it would any answer of its `asOf`. */
export function checkRecords(checker: Checker, messages: readonly OutputMessage[]): void {
  const byName = new Map<string, Event[]>();
  for (const event of checker.events) {
    const [{ page, via }, start] = [event, startOf(event.window)];
    for (const output of via === "topic" ? Object.keys(STEPS) : ["hours"])
      listAt(byName, nameOf({ output, group: { page }, start })).push(event);
    if (via === "topic")
      listAt(byName, nameOf({ output: "crowded", group: { slot: slotOf(event) } })).push(event);
  }
  for (const { value } of messages.filter(({ value }) => value)) {
    const [name, sketch] = [nameOf(value), STEPS[value.output]?.sketch ?? "slots"];
    checker.checkRecord(`a record of ${name}`, sketch, byName.get(name) ?? [], value);
  }
}

/** Call once the API's answers are final. Resolves with the number of records. */
export async function auditOutputs(cluster: Cluster): Promise<number> {
  const { brokers, checker, prefix } = cluster;
  const rows: Row[] = [];
  async function ask(output: string, sketch: string, query: string) {
    const answer = await until(() => apiAt(cluster.url()).count(sketch, query), `the rows of ${output}`);
    for (const row of answer.rows) if (row.count > 0) rows.push({ output, ...row });
  }
  for (const [output, { sketch, top }] of Object.entries(STEPS)) {
    for (const { from, to } of windowRangesOf(checker.events))
      await ask(
        output,
        sketch,
        `by=page&step=1h&from=${startOf(from)}&to=${startOf(to)}${top ? `&top=${top}` : ""}`,
      );
  }
  await ask("crowded", "slots", `by=slot&min=${THRESHOLD}`);

  let messages: OutputMessage[] = [];
  async function isSettled() {
    const topics = ["rows", "alerts"].map((name) => readOutputTopic(brokers.addresses, `${prefix}-${name}`));
    messages = (await Promise.all(topics)).flat();
    return differencesOf(messages, rows).length === 0;
  }
  await until(isSettled, "the outputs", SETTLE_MS).catch(() =>
    checker.violations.push(...differencesOf(messages, rows)),
  );
  checkRecords(checker, messages);
  return messages.length;
}
