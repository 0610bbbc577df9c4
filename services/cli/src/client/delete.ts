import { SketchdError } from "@sketchd/core";
import { type CellsAnswer, type ChosenCells, describePending } from "@sketchd/query";
import { callApi } from "./api.ts";
import { type CellFlags, cellsOf, type ClientFlags, print } from "./flags.ts";
import { formatNumber, printable } from "./text.ts";

/** Deletes cells of a sketch or, without `--yes`, only shows them. */
export async function runDelete(
  name: string,
  flags: ClientFlags & CellFlags & { readonly yes?: boolean },
): Promise<void> {
  if (!flags.yes) {
    const cells = await callApi(flags, (sketchd) => sketchd.describeCells(name, cellsOf(flags)));
    return print(flags, cells, () => preview(name, cells));
  }

  const answer = await callApi(flags, (sketchd) => sketchd.deleteCells(name, cellsOf(flags)));
  const { pending } = answer;
  print(
    flags,
    answer,
    () => `${pending ? "Deleting" : "Deleted"} ${describe(name, answer)}, if there were any.`,
  );
  if (!pending) return;
  const problem = `the deletion is stored, but not yet confirmed by ${describePending(pending)}`;
  const advice =
    'send no events again while "sketchd status" shows it, and mend any problem that it shows there';
  throw new SketchdError("unavailable", printable(`${problem}; ${advice}`));
}

function preview(name: string, cells: CellsAnswer): string {
  const { count, held } = cells;
  return [
    `This would delete ${describe(name, cells)}.`,
    ...(count === undefined ? [] : [`Distinct keys in them: ${formatNumber(count)}.`]),
    ...(held ? [`The windows with data run from ${held.from} to ${held.to}.`] : []),
    "Nothing was changed. With --yes they are deleted for good, in every region.",
  ].join("\n");
}

function describe(name: string, { from, to, where }: ChosenCells): string {
  const groups = Object.entries(where).map(
    ([field, values]) =>
      `${field} is ${values.map((value) => (value === null ? "missing" : JSON.stringify(value))).join(" or ")}`,
  );
  const limits = [
    from && `from ${from}`,
    to && `to ${to}`,
    groups.length > 0 && `where ${groups.join(" and ")}`,
  ];
  const given = limits.filter(Boolean).join(" ");
  return printable(given ? `the cells of ${name} ${given}` : `all cells of ${name}`);
}
