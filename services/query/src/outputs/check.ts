// Refuses an output whose question count would refuse, or whose sketch could never answer it whole. Every role loads
// this file, so it must not import the HTTP server.
import {
  formatDuration,
  formatRetain,
  hasCode,
  type OutputDefinition,
  type Sketch,
  type SketchDefinition,
} from "@sketchd/core";
import { SettingError } from "@sketchd/runtime";
import { badRequest, findNamed } from "../errors.ts";
import { checkCount } from "../questions/count-plan.ts";
import { requireWindow } from "../questions/time/range.ts";
import { type Series, type Span, spansOf, stepAt } from "../questions/time/steps.ts";
import { DAY_MS } from "../questions/time/zones.ts";
import { labelNames } from "./gauges/labels.ts";
import { questionOfOutput } from "./question.ts";

/** Each of count's settings comes after those that it needs. */
const COUNT_SETTINGS = ["sketch", "where", "by", "top", "min", "step", "tz", "rolling"] as const;
/** Calendar steps are tried over this long, which has every length of month and both changes of the clocks. */
const TRIAL_MS = 400 * DAY_MS;

/** Throws a `SettingError` that names the first setting at fault. */
export function checkOutput(output: OutputDefinition, sketches: readonly SketchDefinition[]): void {
  const { overMs, metrics, by } = output;
  // No rule depends on the id, which the catalog has yet to give.
  const sketch = { ...findNamed("sketch", sketches, output.sketch), id: "" };
  const blame = (setting: string, check: () => unknown): void => {
    try {
      check();
    } catch (error) {
      if (!hasCode(error, "bad_request")) throw error;
      const problem = error.message.replace(new RegExp(`^${setting}: `), "");
      throw new SettingError(["outputs", output.name, setting], `can't be used: ${problem}`);
    }
  };

  // The question grows by one setting at a time, so that the one which makes it fail is known.
  let settings: Partial<OutputDefinition> = {};
  for (const setting of COUNT_SETTINGS.filter((each) => output[each] !== undefined)) {
    settings = { ...settings, [setting]: output[setting] };
    blame(setting, () => checkCount(sketch, questionOfOutput(settings)));
  }
  const { series } = questionOfOutput(output);
  if (series) {
    // Rolling rows may be shorter than their steps, so the steps alone need not be retained.
    blame("step", () => trialSpans(sketch, { ...series, rolling: undefined }));
    blame(series.rolling ? "rolling" : "step", () => checkSteps(sketch, series, metrics));
  }
  if (overMs !== undefined) blame("over", () => checkStretch(sketch, overMs));
  if (metrics) blame("by", () => labelNames(by));
}

/** The next steps' spans. Throws if the sketch's windows can't form them. */
function trialSpans(sketch: Sketch, series: Series): Span[] {
  const now = Date.now();
  const last = now + (series.step.unit === "ms" ? 0 : TRIAL_MS);
  return spansOf(sketch, series, { from: stepAt(series, now).from, to: stepAt(series, last).to }, -Infinity);
}

function checkSteps(sketch: Sketch, series: Series, isGauge: boolean): void {
  const spans = trialSpans(sketch, series);
  const stepMs = Math.max(...spans.map(({ start, end }) => end - start));
  const rowMs = Math.max(...spans.map(({ from, to }) => to - from));
  if (isGauge)
    requireRetained(sketch, rowMs + stepMs, "a gauge shows the last whole step until the next has ended");
  else requireRetained(sketch, rowMs, "a row is sent once its step has ended");
}

function checkStretch(sketch: Sketch, overMs: number): void {
  const windowMs = requireWindow(sketch, "over");
  if (overMs % windowMs !== 0) {
    const windows = `the ${formatDuration(windowMs)} windows of sketch "${sketch.name}"`;
    throw badRequest(`${windows} can't form a stretch of ${formatDuration(overMs)}; give a multiple of them`);
  }
  requireRetained(sketch, overMs, "the whole stretch is counted");
}

function requireRetained({ name, retainMs = Infinity }: Sketch, neededMs: number, reason: string): void {
  if (neededMs <= retainMs) return;
  const needed = `it needs a retain of at least ${formatDuration(neededMs)}`;
  throw badRequest(`sketch "${name}" retains ${formatRetain(retainMs)}, but ${reason}; ${needed}`);
}
