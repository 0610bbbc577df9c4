import { singleFlight, unlessAborted } from "@sketchd/async";
import { type Logger, messageOf, type OutputDefinition, SketchdError, throttled } from "@sketchd/core";
import { exposition } from "./exposition.ts";
import type { Reading } from "./reading.ts";

/** The outputs that have `metrics`. They are counted only for a scrape, and each fails on its own. */
export class Gauges {
  readonly #readers: (readonly [OutputDefinition, () => Promise<Reading>])[];
  readonly #log: Logger;

  constructor(
    outputs: readonly OutputDefinition[],
    read: (output: OutputDefinition) => Promise<Reading>,
    log: Logger,
  ) {
    this.#log = throttled(log);
    const readOrExplain = (output: OutputDefinition): Promise<Reading> =>
      read(output).catch((error: unknown) => {
        if (!(error instanceof SketchdError))
          this.#log.error({ output: output.name, err: error }, "a gauge failed");
        return { rows: [], problem: messageOf(error) };
      });
    // Scrapes join a count that is in flight, so a slow output never has two, even after their scrapes have given up.
    this.#readers = outputs
      .filter(({ metrics }) => metrics)
      .map((output) => [output, singleFlight(() => readOrExplain(output))]);
  }

  /** Resolves with the text of a scrape. It leaves out the outputs that are not counted when `deadline` aborts. */
  async scrape(deadline: AbortSignal): Promise<string> {
    const late: Reading = { rows: [], problem: "it was not counted within the scrape's timeout" };
    const readings = this.#readers.map(async ([output, read]) => {
      const reading = (await unlessAborted(read(), deadline)) ?? late;
      if (reading.problem !== undefined)
        this.#log.warn({ output: output.name, reason: reading.problem }, "an output's gauges are left out");
      return [output, reading] as const;
    });
    return exposition(await Promise.all(readings));
  }
}
