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

function replaceMarked(page: string, name: string, text: string): string {
  const [opening, closing] = [`<!-- bench:peers ${name} -->`, `<!-- /bench:peers ${name} -->`];
  const [from, to] = [page.indexOf(opening), page.indexOf(closing)];
  assert(from >= 0 && to > from, `docs/reference/performance.md lacks ${opening} and then ${closing}`);
  return `${page.slice(0, from)}${opening}\n\n${text}\n\n${page.slice(to)}`;
}

export async function writeDocs(results: readonly Result[]): Promise<void> {
  const image = `![Events a CPU second and peak memory, of sketchd and its peers](${CHART})`;
  let page = readFileSync(PAGE, "utf8");
  page = replaceMarked(page, "targets", [image, targetsTable(results), describeMachine()].join("\n\n"));
  page = replaceMarked(page, "details", detailTables(results));
  writeFileSync(PAGE, await format(page, { ...(await resolveConfig(PAGE)), parser: "markdown" }));
  writeFileSync(new URL(CHART, PAGE), chart(results.flatMap(({ bars = [] }) => bars)));
}
