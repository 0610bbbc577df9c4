// The input and result of a section of the benchmark. A section throws if an answer is wrong.

export interface Context {
  /** The run's one broker. Name topics and prefixes with `uniqueName`. */
  readonly brokers: string[];
  readonly brokerPid: number;
  readonly brokerDir: string;
  /** The factor on every size: 1 in a full run, and less in a trial. */
  readonly scale: number;
  /** How many measurements go into a median. */
  readonly rounds: number;
}

/** A target, on the ratio of sketchd's figure to the peer's. */
export interface Row {
  readonly measure: string;
  readonly unit: string;
  readonly sketchd: number;
  readonly peer: { readonly name: string; readonly figure: number };
  readonly target: { readonly atLeast: number } | { readonly atMost: number };
}

/** Figures that have no target. */
export interface Table {
  readonly caption: string;
  readonly head: readonly string[];
  readonly rows: readonly (readonly (string | number)[])[];
}

/** A panel of the chart. */
export interface Bars {
  readonly title: string;
  readonly figures: Readonly<Record<string, number>>;
}

export interface Result {
  readonly rows: readonly Row[];
  readonly tables?: readonly Table[];
  readonly bars?: readonly Bars[];
}

export type Section = (context: Context) => Promise<Result>;

export function ratioOf({ sketchd, peer }: Row): number {
  return sketchd / peer.figure;
}

export function isMet(row: Row): boolean {
  return "atLeast" in row.target ? ratioOf(row) >= row.target.atLeast : ratioOf(row) <= row.target.atMost;
}
