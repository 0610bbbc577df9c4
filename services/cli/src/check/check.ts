import {
  hasCode,
  LIMITS,
  type Logger,
  SketchdError,
  type Source,
  type SourceDefinition,
  throttled,
} from "@sketchd/core";
import { decoded } from "@sketchd/formats";
import { inspectKafka } from "@sketchd/kafka";
import type { Config } from "@sketchd/runtime";
import { printable } from "../client/text.ts";
import { planOf } from "./plan.ts";
import { configReport, sampleReport } from "./report.ts";
import { sampleOf } from "./sample.ts";
import { compare, type StoredCatalog, storedInKafka, storedOnDisk } from "./stored-catalog.ts";

interface CheckOptions {
  readonly file: string;
  readonly config: Config;
  /** Where a standalone server keeps its catalog. */
  readonly dataDir: string;
  /** How many recent events to try for each source. If this is set, Kafka must be reachable. */
  readonly sample: number | undefined;
  /** Prints only the commands that prepare Kafka, so that a shell can run them. */
  readonly plan?: boolean;
  readonly log: Logger;
}

/** Prints the configuration, what starting with it would change, and how it would treat real events. Read-only. */
export async function check({ file, config, dataDir, sample, plan, log }: CheckOptions): Promise<void> {
  if (plan && sample !== undefined)
    throw new SketchdError("bad_request", "give --plan or --sample, not both");
  const kafka = config.kafka && inspectKafka(config.kafka, log);
  try {
    const topics = new Map<SourceDefinition, Source>();
    for (const source of config.sources) {
      if (config.sketches.filter((sketch) => sketch.source === source).length > LIMITS.sketchesPerSource) {
        const problem = `source "${source.name}" has over ${LIMITS.sketchesPerSource} sketches`;
        throw new SketchdError("bad_config", `${problem}; put some on a second source with the same topic`);
      }
      if (kafka && source.topic)
        topics.set(source, await decoded(kafka.source(source.name, source.topic), source, throttled(log)));
    }
    if (plan) return console.log(planOf(config));
    console.log(`${printable(file)} is valid\n${configReport(config)}`);
    if (sample === undefined) {
      return printComparison(config, await (kafka ? storedInKafka(kafka) : storedOnDisk(dataDir)));
    }

    if (!kafka || topics.size === 0) {
      const why = kafka ? "no source has a topic" : "there is no kafka section";
      const problem = `--sample reads topics, and ${why}; try a file with "sketchd scan"`;
      throw new SketchdError("bad_config", problem);
    }
    await kafka.reach();
    const stored = await storedInKafka(kafka);
    if ("problem" in stored) throw new SketchdError("unavailable", stored.problem);
    printComparison(config, stored);
    for (const [source, topic] of topics) console.log(`\n${await reportOn(source, topic, config, sample)}`);
  } finally {
    kafka?.close();
  }
}

function printComparison(config: Config, stored: StoredCatalog): void {
  if ("problem" in stored) {
    return console.log(printable(`! nothing was compared with the stored catalog: ${stored.problem}`));
  }
  const { lines, refusals } = compare(config, stored.catalog);
  console.log(lines.map(printable).join("\n"));
  for (const refusal of refusals) console.error(printable(`sketchd: ${refusal}`));
  if (refusals.length > 0) process.exitCode = 1;
}

async function reportOn(
  source: SourceDefinition,
  topic: Source,
  config: Config,
  size: number,
): Promise<string> {
  try {
    const sketches = config.sketches.filter((sketch) => sketch.source === source);
    return sampleReport(source, sketches, await sampleOf(topic, size));
  } catch (error) {
    if (!(error instanceof SketchdError)) throw error;
    // Go on to report on the other sources.
    process.exitCode = 1;
    const fix = hasCode(error, "not_found") ? `; create it, or correct sources.${source.name}.topic` : "";
    return printable(`! source ${source.name}: ${error.message}${fix}`);
  }
}
