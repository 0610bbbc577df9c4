// Turns an output's settings into its definition. The query service checks the settings that it shares with count.
import {
  formatTopics,
  type GroupValues,
  type OutputDefinition,
  topicMatcher,
  type Topics,
} from "@sketchd/core";
import { parseConditions } from "./conditions.ts";
import type { Config } from "./load.ts";
import type { OutputSettings } from "./schema.ts";
import { SettingError, type SettingPath } from "./setting-error.ts";

type Others = Omit<Config, "outputs">;

export function defineOutput(name: string, settings: OutputSettings, config: Others): OutputDefinition {
  const at = ["outputs", name];
  const { sketch, by, top, min, step, tz, rolling, over, topic, metrics } = settings;
  if (!config.sketches.some((each) => each.name === sketch)) {
    const known = config.sketches.map((each) => each.name).join(", ") || "none";
    throw new SettingError([...at, "sketch"], `names no sketch; under sketches there are: ${known}`);
  }
  requireMeaning(settings, at);
  if (topic !== undefined) requireFreeTopic(topic, config, [...at, "topic"]);
  const where = new Map(
    Object.entries(settings.where).map(([field, raw]) => [field, valuesOf(raw, [...at, "where", field])]),
  );
  return { name, sketch, where, by, top, min, step, tz, rolling, overMs: over, topic, metrics };
}

function requireMeaning(settings: OutputSettings, at: SettingPath): void {
  const { by, top, min, step, tz, over, topic, metrics } = settings;
  const refuse = (setting: string, problem: string): never => {
    throw new SettingError([...at, setting], problem);
  };
  if (topic === undefined && !metrics)
    throw new SettingError(at, "sends its rows nowhere; give it a topic, or metrics: true");
  if (new Set(by).size < by.length) refuse("by", "names a field twice");
  if (step !== undefined && over !== undefined)
    refuse("over", "can't stand beside step; rolling gives each step's row a longer stretch");
  if (tz !== undefined && step === undefined) refuse("tz", "is the time zone of steps, so it needs step");
  if (topic !== undefined && step === undefined) {
    if (over === undefined)
      refuse("topic", "needs step for each step's rows, or over and min for a threshold");
    if (min === undefined) refuse("over", "needs min beside it, the count at which a record goes to topic");
    if (top !== undefined)
      refuse("top", "would hide groups that reach min; for gauges of the top groups, add another output");
  }
  if (metrics && by.length > 0 && top === undefined) {
    const fix = topic !== undefined && step === undefined ? ", in an output apart from the threshold" : "";
    refuse("metrics", `makes a series of each group, so with by it needs top to bound them${fix}`);
  }
}

/** An output's records must not mix with events, nor be counted as events. */
function requireFreeTopic(topic: string, { kafka, layout, sources, dedupes }: Others, at: SettingPath): void {
  if (!kafka) throw new SettingError(at, "needs a kafka section; standalone, an output takes metrics: true");
  const refuseIfAmong = (topics: Topics | undefined, use: string): void => {
    if (topics === undefined || !topicMatcher(topics)(topic)) return;
    throw new SettingError(at, `must be a topic apart from ${formatTopics(topics)}, which ${use}`);
  };
  for (const source of sources) {
    refuseIfAmong(source.topic, `source "${source.name}" reads`);
    refuseIfAmong(source.deadLetter, `takes the dead letters of source "${source.name}"`);
  }
  for (const stage of dedupes) {
    refuseIfAmong(stage.topics.get(layout.region), `dedupe "${stage.name}" reads`);
    refuseIfAmong(stage.output, `dedupe "${stage.name}" writes`);
  }
}

function valuesOf(raw: unknown, at: SettingPath): GroupValues {
  const [condition] = parseConditions(raw, at);
  if (condition?.is === "oneOf") return condition.values;
  throw new SettingError(at, "must be a value, null or a list of them; only a sketch's where has operators");
}
