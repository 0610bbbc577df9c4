// Reads the alerts and the dashboard in deploy/monitoring, and runs promtool.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { parse } from "yaml";

export const pathOf = (file: string) => fileURLToPath(new URL(`../../${file}`, import.meta.url));
export const read = (file: string) => readFileSync(pathOf(file), "utf8");

export const ALERTS = parse(read("deploy/monitoring/alerts.yaml")).groups.flatMap(({ rules }) => rules);
export const DASHBOARD = JSON.parse(read("deploy/monitoring/dashboard.json"));

/** The dashboard's queries, with Grafana's variables filled in. */
export const DASHBOARD_QUERIES: string[] = DASHBOARD.panels
  .flatMap(({ targets = [] }) => targets)
  .map(({ expr }) => expr.replaceAll("$__rate_interval", "1m").replaceAll("$namespace", ".*"));

export function promtool(args: string[], input?: string) {
  const { status, stdout, stderr } = spawnSync("promtool", args, { input, encoding: "utf8" });
  return { status, output: stdout + stderr };
}

const GROUPING = /\b(?:by|without|on|ignoring)\s*\(([^)]*)\)/g;
const KEYWORDS = new Set(["and", "or", "unless", "offset", "bool"]);

/** The metric names in a query: every word that is not a label, function, keyword or number, even a misspelt one. */
export function metricsIn(query: string): string[] {
  const bare = query.replace(/\{[^}]*\}|\[[^\]]*\]/g, " ").replace(GROUPING, " ");
  return (bare.match(/\b[a-z_]\w*\b(?!\s*\()/gi) ?? []).filter((word) => !KEYWORDS.has(word));
}

/** The labels that a query matches or groups by. */
export function labelsIn(query: string): string[] {
  const matched = Array.from(query.matchAll(/(\w+)(?:=~?|![=~])"/g), ([, label]) => label);
  return [...matched, ...Array.from(query.matchAll(GROUPING), ([, list]) => list.split(/,\s*/)).flat()];
}
