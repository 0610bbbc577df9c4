import { Counter, Gauge, type Registry } from "prom-client";

interface OutputFigures {
  /** All records that were due at this time have been sent. Undefined while another process owns the output. */
  currentAt: number | undefined;
  readonly countRecords: (records: number) => void;
}

export class OutputMetrics {
  readonly #records: Counter<"output">;
  readonly #figures = new Map<string, OutputFigures>();

  constructor(registry: Registry) {
    const [shared, figures] = [{ labelNames: ["output"] as const, registers: [registry] }, this.#figures];
    this.#records = new Counter({
      ...shared,
      name: "sketchd_output_records_total",
      help: "Records, including tombstones, that this process has written to the output's topic.",
    });
    new Gauge({
      ...shared,
      name: "sketchd_output_owned",
      help: "1 if this process runs the output, and otherwise 0.",
      collect() {
        for (const [output, { currentAt }] of figures) this.set({ output }, currentAt === undefined ? 0 : 1);
      },
    });
    new Gauge({
      ...shared,
      name: "sketchd_output_lag_seconds",
      help: "Time since the output last had nothing left to send, or 0 if another process runs it.",
      collect() {
        const now = Date.now();
        for (const [output, { currentAt = now }] of figures) this.set({ output }, (now - currentAt) / 1000);
      },
    });
  }

  of(output: string): OutputFigures {
    const records = this.#records.labels({ output });
    records.inc(0);
    const figures = { currentAt: undefined, countRecords: (count: number): void => records.inc(count) };
    this.#figures.set(output, figures);
    return figures;
  }
}
