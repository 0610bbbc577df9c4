// Explains from a sketch's tally why its count is zero or far too low, and what to do about it.
import type { Field, SketchDefinition, SourceDefinition } from "./catalog/definitions.ts";
import { NO_EVENT_YET } from "./deltas/groups.ts";
import { OUTCOMES, type Tally } from "./deltas/tally.ts";
import { formatRetain } from "./deltas/windows.ts";

const SAMPLE = '"sketchd check --sample 20"';
/** Fewer events than this say little about a stream. */
const KEYLESS_EVENTS_MIN = 100;

export function eventsIn(tally: Tally): number {
  return OUTCOMES.reduce((sum, outcome) => sum + tally[outcome], 0);
}

function share(events: number, tally: Tally): string {
  const all = eventsIn(tally);
  return `${events.toLocaleString("en-US")} of ${all.toLocaleString("en-US")} event${all === 1 ? "" : "s"}`;
}

function namesOf(fields: readonly Field[]): string {
  return fields.map(({ name }) => `"${name}"`).join(", ");
}

/** The catalog refuses a sketch whose signature changed, and only a new sketch rereads its topic. */
function howToReread(name: string): string {
  return `rename the sketch, or remove it, run "sketchd drop ${name} --yes" and put it back`;
}

/** Blames the last check that any event reached. Undefined if the sketch has added an event, or has seen none. */
export function whyNothingAdded(sketch: SketchDefinition, tally: Tally): string | undefined {
  if (tally.added > 0) return undefined;
  const { name, source, type, key, by, where, retainMs } = sketch;
  const explain = (events: number, cause: string, fix: string, gist = "nothing was added"): string => {
    const sample = source.topic ? ` ${SAMPLE} shows what events hold.` : "";
    return `${gist}: ${share(events, tally)} ${cause}.${sample} ${fix}; then ${howToReread(name)}`;
  };

  if (tally.expired > 0) {
    const retain = retainMs === undefined ? "" : ` (${formatRetain(retainMs)})`;
    const clock = source.time ? `the time field "${source.time.name}"` : "the record's timestamp";
    const fix = `To count such events, raise retain or correct sources.${source.name}.time`;
    return explain(tally.expired, `came older than retain${retain}, going by ${clock}`, fix);
  }
  if (tally.badKey > 0) {
    const unusable = `had an unusable key (${namesOf(key)})${by.length > 0 ? ` or group (${namesOf(by)})` : ""}`;
    const [rule, fix] =
      type.keys === "ids"
        ? [
            `a ${type.name} takes only whole numbers from 0 to 2^64 - 1`,
            "Use type hll or bloom, or another key",
          ]
        : ["a key is text or a whole number, never an object or a fraction", "Name a field that holds one"];
    return explain(tally.badKey, `${unusable}: ${rule}`, fix);
  }
  if (tally.missingKey > 0) {
    const gist = `no event has had its key (${key.map((field) => field.name).join(", ")})`;
    return explain(
      tally.missingKey,
      "lacked it",
      `Correct the key's path, or if the events are in an array, name it in sources.${source.name}.each`,
      gist,
    );
  }
  if (tally.filtered > 0) {
    const fields = namesOf([...new Map(where.map(({ field }) => [field.name, field])).values()]);
    return explain(tally.filtered, `failed where (on ${fields})`, "If some should pass, correct where");
  }
  return undefined;
}

/** Undefined unless most of the events that passed `where` had no usable key. */
export function whyMostLackKey({ name, key }: SketchDefinition, tally: Tally): string | undefined {
  const { added, expired, missingKey, badKey } = tally;
  const keyless = missingKey + badKey;
  if (keyless < KEYLESS_EVENTS_MIN || keyless <= added + expired) return undefined;
  const cause =
    badKey === 0 ? "lacked it" : `${missingKey > 0 ? "lacked it or " : ""}had an unusable key or group`;
  const gist = `most events are not counted by their key (${key.map((field) => field.name).join(", ")})`;
  const fix = "Correct the key's path, or if such events are expected, leave them out with where";
  return `${gist}: ${share(keyless, tally)} ${cause}. ${fix}; then ${howToReread(name)}`;
}

/** Names the `by` fields that no event has had, given their bits. */
export function whyUngrouped({ name, by }: SketchDefinition, absentFields: number): string | undefined {
  const absent = by.filter((_, index) => absentFields !== NO_EVENT_YET && (absentFields / 2 ** index) & 1);
  if (absent.length === 0) return undefined;
  const gist = `no event has had its by field${absent.length > 1 ? "s" : ""} ${namesOf(absent)}`;
  return `${gist}, so all are in the group where that is missing. If the path is misspelt, correct it; then ${howToReread(name)}`;
}

/** Undefined unless most events were rejected. `reason` is why the topic's latest rejected record was. */
export function whyRejected(
  { name, time, format }: SourceDefinition,
  tally: Tally,
  reason: string | undefined,
): string | undefined {
  if (2 * tally.rejected <= eventsIn(tally)) return undefined;
  const rejected = `rejected ${share(tally.rejected, tally)}`;
  const reread = 'rename its sketches, or remove them, "sketchd drop" each and put them back';
  if (reason === undefined) {
    const timed = time
      ? `, and need the time field "${time.name}". If that is wrong, correct it; then ${reread}`
      : "";
    return `${rejected}; the reply to each post says why. Events must be well formed${timed}`;
  }
  const setting = /^the (time field|record's timestamp)/.test(reason)
    ? `sources.${name}.time`
    : reason.endsWith("which each names")
      ? `sources.${name}.each`
      : `sources.${name}.format (now ${format.name})`;
  return `${rejected}, the latest because ${reason}. ${SAMPLE} shows what events hold. Correct ${setting}; then ${reread}`;
}
