import type { CellState, ExchangeFormat, Sketch } from "@sketchd/core";
import { SketchError } from "@sketchd/sketch";
import type { Freshness } from "../answers.ts";
import { badRequest, quote } from "../errors.ts";
import type { Cluster } from "../options.ts";
import { freshnessOf, type Question } from "./shard-results.ts";
import { fetchUnion, withinMemory } from "./unions.ts";

export function formatOf({ name, type }: Sketch, wanted: string): ExchangeFormat<CellState, unknown> {
  const format = type.formats.get(wanted);
  if (format) return format;
  const known = [...type.formats.keys()].join(", ") || "none";
  throw badRequest(`sketch "${name}" has no format ${quote(wanted)}; type ${type.name} has ${known}`);
}

/** Serializes the union of the matching cells in another program's format. */
export async function exportUnion(
  cluster: Cluster,
  sketch: Sketch,
  question: Question & { readonly format: string },
): Promise<Freshness & { bytes: Uint8Array }> {
  const format = formatOf(sketch, question.format);
  return withinMemory(cluster, async (selectUnions) => {
    const fetched = await fetchUnion(cluster, sketch, question, selectUnions);
    try {
      return { bytes: format.export(sketch, fetched.union), ...freshnessOf(cluster.layout, fetched) };
    } catch (cause) {
      if (!(cause instanceof SketchError && cause.code === "too_large")) throw cause;
      throw badRequest(`${cause.message}; narrow the export with where or a shorter range`);
    }
  });
}
