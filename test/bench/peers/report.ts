// Results as Markdown.
import { isMet, ratioOf, type Result, type Row, type Table } from "./section.ts";

/** Three significant digits, or four in the thousands. */
export function figure(value: number): string {
  const digits =
    value >= 100 && value < 10_000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString("en", digits);
}

function table({ caption, head, rows }: Table): string {
  const line = (cells: readonly (string | number)[]) =>
    `| ${cells.map((cell) => (typeof cell === "number" ? figure(cell) : cell)).join(" | ")} |`;
  const rule = head.map((_, at) => (/^\d/.test(`${rows[0][at]}`) ? "--:" : "---"));
  return [caption, "", ...[head, rule, ...rows].map(line)].join("\n");
}

function targetRow(row: Row): (string | number)[] {
  const { measure, unit, sketchd, peer, target } = row;
  const bound = "atLeast" in target ? `≥ ${target.atLeast}` : `≤ ${target.atMost}`;
  return [
    `${measure}, ${unit}`,
    sketchd,
    peer.name,
    peer.figure,
    ratioOf(row),
    bound,
    isMet(row) ? "yes" : "**no**",
  ];
}

export function targetsTable(results: readonly Result[]): string {
  const rows = results.flatMap(({ rows }) => rows.map(targetRow));
  const head = ["Measure", "sketchd", "Against", "Its figure", "Ratio", "Target", "Met"];
  return rows.length > 0
    ? table({ caption: "Each ratio is sketchd's figure over the other.", head, rows })
    : "";
}

export function detailTables(results: readonly Result[]): string {
  return results.flatMap(({ tables = [] }) => tables.map(table)).join("\n\n");
}
