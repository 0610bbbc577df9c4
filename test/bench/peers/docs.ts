// The benchmark's part of docs/reference/performance.md, which lies between marker comments, and its chart.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { format, resolveConfig } from "prettier";
import { chart } from "./chart.ts";
import { describeMachine } from "./machine.ts";
import { detailTables, targetsTable } from "./report.ts";
import type { Result } from "./section.ts";

const PAGE = new URL("../../../docs/reference/performance.md", import.meta.url);
const CHART = "peers.svg";

/** Replaces the text between a pair of markers. */
function replaceMarked(page: string, name: string, replace: (text: string) => string): string {
  const [opening, closing] = [`<!-- bench:peers ${name} -->`, `<!-- /bench:peers ${name} -->`];
  const [from, to] = [page.indexOf(opening), page.indexOf(closing)];
  assert(from >= 0 && to > from, `docs/reference/performance.md lacks ${opening} and then ${closing}`);
  const text = replace(page.slice(from + opening.length, to).trim());
  return `${page.slice(0, from)}${opening}\n\n${text}\n\n${page.slice(to)}`;
}

/** The page keeps its table's head and rule. A row is known by its measure and its peer, and a known row keeps its place. */
function mergeTargets(old: string, fresh: string): string {
  const tableLines = (text: string) => text.split("\n").filter((line) => line.startsWith("|"));
  const [head, rule, ...oldRows] = tableLines(old);
  const rows = new Map<string, string>();
  for (const row of [...oldRows, ...tableLines(fresh).slice(2)]) {
    const [, measure, , peer] = row.split("|").map((cell) => cell.trim());
    rows.set(`${measure}|${peer}`, row);
  }
  return [head, rule, ...rows.values()].join("\n");
}

/** Writes one section's tables and its rows of the targets table, and leaves the other sections' as they are. */
export async function writeSection(name: string, result: Result): Promise<void> {
  let page = readFileSync(PAGE, "utf8");
  page = replaceMarked(page, "targets", (old) => mergeTargets(old, targetsTable([result])));
  if (result.tables) page = replaceMarked(page, name, () => detailTables([result]));
  // The versions are those of this section's contenders. The other peers' versions are in their tables' captions.
  if (name === "pipeline") page = replaceMarked(page, "machine", describeMachine);
  writeFileSync(PAGE, await format(page, { ...(await resolveConfig(PAGE)), parser: "markdown" }));
}

export function writeChart(results: readonly Result[]): void {
  writeFileSync(new URL(CHART, PAGE), chart(results.flatMap(({ bars = [] }) => bars)));
}
