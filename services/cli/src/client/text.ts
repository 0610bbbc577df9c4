import Table from "cli-table3";

/** Text goes on the left of its column, and numbers on the right. Null is a value that isn't known. */
export type Cell = string | number | null;

/** Control characters could drive the terminal, and bidirectional ones could reorder a line. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function formatNumber(value: number): string {
  return Math.round(value).toLocaleString("en-US");
}

export function table(head: readonly string[], rows: readonly (readonly Cell[])[]): string {
  const cellText = (cell: Cell): string =>
    typeof cell === "number" ? formatNumber(cell) : printable(cell ?? "-");
  const drawn = new Table({
    head: head.map(printable),
    colAligns: head.map((_, column) =>
      rows.some((row) => typeof row[column] === "number") ? "right" : "left",
    ),
    style: { head: [], border: [], compact: true },
  });
  drawn.push(...rows.map((row) => row.map(cellText)));
  return drawn.toString();
}
