import { formatDuration, LIMITS, type SourceDefinition } from "@sketchd/core";
import { Fault } from "../assembly/codes.ts";

/** Why an event was rejected. It never quotes the event, which may hold what must not reach a log. */
export function reasonFor(fault: Fault, byte: number, { time }: SourceDefinition): string {
  const clock = time ? `the time field "${time.name}"` : "the record's timestamp";
  switch (fault) {
    case Fault.BadRecord:
      return "the Kafka record is damaged";
    case Fault.BadBatch:
      return "the Kafka batch is damaged from this record to its end";
    case Fault.TooLarge:
      return `the event is larger than ${LIMITS.eventBytes / 2 ** 20} MiB`;
    case Fault.BadSyntax:
      return `invalid JSON: unexpected character at byte ${byte}`;
    case Fault.CutShort:
      return `invalid JSON: unexpected end at byte ${byte}`;
    case Fault.BadUtf8:
      return `invalid UTF-8 at byte ${byte}`;
    case Fault.TooDeep:
      return `the JSON is nested deeper than ${LIMITS.eventDepth} levels at byte ${byte}`;
    case Fault.NoTime:
      return `${clock} is missing or null`;
    case Fault.BadTime:
      return `${clock} is neither ISO 8601 nor an epoch number`;
    case Fault.AmbiguousTime:
      return `${clock} is ambiguous: it could be read as more than one date; write it as YYYY-MM-DD`;
    case Fault.Untranslated:
      return "the record's value can't be decoded";
    case Fault.FutureTime:
      return `${clock} is more than ${formatDuration(LIMITS.aheadMs)} in the future`;
  }
}
