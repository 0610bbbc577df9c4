import type { GroupValues } from "../deltas/groups.ts";
import type { SketchType } from "../types/sketch-type.ts";
import type { Topics } from "./topics.ts";

/** Where in a record a value is found. */
export type Path =
  | { readonly in: "body"; readonly names: readonly string[] }
  | { readonly in: "key" }
  | { readonly in: "value" }
  | { readonly in: "header"; readonly name: string };

/** The first of its paths that holds something other than null gives a field its value. */
export interface Field {
  /** The field as the configuration spells it. */
  readonly name: string;
  readonly paths: readonly Path[];
}

export const COMPARISONS = ["gt", "gte", "lt", "lte"] as const;

export interface Bound {
  readonly comparison: (typeof COMPARISONS)[number];
  /** A plain decimal with no needless zeros. */
  readonly number: string;
}

/** Values are compared as key text, so 42 equals "42". An array passes if any element does. */
export type Condition =
  | { readonly is: "oneOf"; readonly values: readonly (string | null)[] }
  | { readonly is: "present" }
  | { readonly is: "prefixed"; readonly text: string }
  | { readonly is: "containing"; readonly text: string }
  /** Passes a number, or the text of one, that meets every bound. The lower bound comes first. */
  | { readonly is: "inRange"; readonly bounds: readonly Bound[] }
  | { readonly is: "not"; readonly condition: Condition };

export interface WhereClause {
  readonly field: Field;
  readonly condition: Condition;
}

/** How a topic's values are written. */
export interface Format {
  readonly name: "json" | "text" | "avro" | "protobuf";
  /** The URL of a Schema Registry. */
  readonly registry?: string;
  /** What happens to a record whose schema the registry can't give in a readable form. The default is to wait. */
  readonly unreadableSchemas?: "wait" | "reject";
  /** The path of a .proto file, and the message in it. */
  readonly proto?: string;
  readonly message?: string;
}

/** The unit of a time that is a number, or the order of a date that has two readings. */
export const TIME_FORMATS = ["days", "seconds", "millis", "micros", "nanos", "dmy", "mdy"] as const;
export type TimeFormat = (typeof TIME_FORMATS)[number];

export interface SourceDefinition {
  readonly name: string;
  /** Unset for a source that takes only HTTP posts. */
  readonly topic: Topics | undefined;
  /** The path of the array whose elements are the events. If unset, a value is an event itself. */
  readonly each?: readonly string[] | undefined;
  /** The event time. If unset, it is the record's timestamp, or the time of arrival over HTTP. */
  readonly time: Field | undefined;
  /** If unset, only times that have one reading are accepted. */
  readonly timeFormat?: TimeFormat | undefined;
  /** The time zone of event times that have no UTC offset. The default is UTC. */
  readonly timeZone?: string | undefined;
  readonly format: Format;
  /** The topic for rejected records. */
  readonly deadLetter: string | undefined;
}

export interface SketchDefinition<Settings = unknown> {
  readonly name: string;
  readonly source: SourceDefinition;
  readonly type: SketchType;
  /** The settings that only this type has, as `type.settings` parsed them. */
  readonly settings: Settings;
  /** Several fields make a composite key. */
  readonly key: readonly Field[];
  readonly by: readonly Field[];
  /** An event must pass all clauses. */
  readonly where: readonly WhereClause[];
  readonly windowMs: number | undefined;
  /** Set if the configuration names no window, so that `windowMs`, or the lack of one, follows from `retainMs`. */
  readonly isWindowImplied?: boolean;
  readonly retainMs: number | undefined;
  /** The stored retain that a shorter one may replace. Infinity is for ever. */
  readonly retainWasMs?: number | undefined;
}

/** A definition that the catalog has accepted. */
export interface Sketch<Settings = unknown> extends SketchDefinition<Settings> {
  readonly id: string;
}

/** A stage that forwards each event's first occurrence. */
export interface DedupeDefinition {
  readonly name: string;
  /** The topics that the stage reads, by region. */
  readonly topics: ReadonlyMap<string, Topics>;
  readonly format: Format;
  readonly key: readonly Field[];
  /** Events with the same value of this field keep their order. If unset, no order is kept. */
  readonly order: Field | undefined;
  readonly withinMs: number;
  readonly output: string;
}

/**
 * A standing count question. With a topic, it has either `step`, or `overMs` and `min`. It never has both `step` and
 * `overMs`. The settings that it shares with count stay as they were written, for count's own parser.
 */
export interface OutputDefinition {
  readonly name: string;
  /** The name of a configured sketch. */
  readonly sketch: string;
  /** The values that some of the sketch's `by` fields may have. Null selects the group where a field is missing. */
  readonly where: ReadonlyMap<string, GroupValues>;
  readonly by: readonly string[];
  readonly top: number | undefined;
  readonly min: number | undefined;
  readonly step: string | undefined;
  readonly tz: string | undefined;
  readonly rolling: string | undefined;
  /** The length of the last stretch of time that is counted. It is a whole number of the sketch's windows. */
  readonly overMs: number | undefined;
  readonly topic: string | undefined;
  /** Whether the rows are gauges at /v1/metrics. */
  readonly metrics: boolean;
}

/** The settings that all processes of one installation share. */
export interface Layout {
  readonly region: string;
  /** The names of the other regions. */
  readonly peers: readonly string[];
  readonly shards: number;
}

export function everyShard({ shards }: Pick<Layout, "shards">): number[] {
  return Array.from({ length: shards }, (_, shard) => shard);
}
