// Writes readings in Prometheus's text format. prom-client can't do it: it tells series apart by their labels joined
// with commas and colons, so it would merge groups whose text has those.
import type { OutputDefinition } from "@sketchd/core";
import { labelNames, labelsOf } from "./labels.ts";
import type { Reading } from "./reading.ts";

export const EXPOSITION_TYPE = "text/plain; version=0.0.4; charset=utf-8";

type Label = readonly [name: string, value: string];
type Sample = readonly [labels: readonly Label[], value: number];

interface Family {
  readonly name: string;
  readonly help: string;
  samplesOf(reading: Reading, output: OutputDefinition): Sample[];
}

const FAMILIES: readonly Family[] = [
  {
    name: "sketchd_distinct",
    help: "The distinct keys of each of an output's rows.",
    samplesOf({ rows }, { by }) {
      const names = labelNames(by);
      return rows.map(({ values, count }) => [labelsOf(names, values), count]);
    },
  },
  {
    name: "sketchd_output_complete",
    help: "1 if the output was answered whole. At 0 its rows are left out.",
    samplesOf: ({ problem }) => [[[], problem === undefined ? 1 : 0]],
  },
  {
    name: "sketchd_output_as_of_timestamp_seconds",
    help: "The output's rows include every event that was in a source at this time, in any region.",
    samplesOf: ({ asOf }) => (asOf === undefined ? [] : [[[], asOf / 1000]]),
  },
];

export function exposition(readings: readonly (readonly [OutputDefinition, Reading])[]): string {
  return FAMILIES.flatMap((family) => [
    `# HELP ${family.name} ${family.help}\n# TYPE ${family.name} gauge\n`,
    ...readings.flatMap(([output, reading]) =>
      family
        .samplesOf(reading, output)
        .map(
          ([labels, value]) => `${family.name}{${format([["output", output.name], ...labels])}} ${value}\n`,
        ),
    ),
  ]).join("");
}

function format(labels: readonly Label[]): string {
  return labels
    .map(([name, value]) => `${name}="${value.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n")}"`)
    .join();
}
