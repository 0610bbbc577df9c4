import { formatDuration, LIMITS, type SourceDefinition } from "@sketchd/core";
import { CELLS_MAX, Rejection } from "../assembly/codes.ts";

/** Describes why an event was rejected. It never quotes the event, which may hold data that must not be logged. */
export function reasonFor(
  rejection: Rejection,
  byte: number,
  { time, timeFormat, each = [] }: SourceDefinition,
  columns: readonly string[] = [],
): string {
  const clock = time
    ? `the time field "${time.name}"${byte > 0 ? ` of event ${byte}` : ""}`
    : "the record's timestamp";
  switch (rejection) {
    case Rejection.BadRecord:
      return "the Kafka record is damaged";
    case Rejection.BadBatch:
      return "the Kafka batch is damaged from this record to its end";
    case Rejection.TooLarge:
      return each.length > 0 && columns.length === 0
        ? `the value is larger than ${LIMITS.eventBytes / 2 ** 20} MiB; spread its "${each.join(".")}" over several values, as this does for a file: jq -c '${spreadingFilter(each)}'`
        : `the event is larger than ${LIMITS.eventBytes / 2 ** 20} MiB`;
    case Rejection.BadSyntax:
      return `invalid JSON: unexpected character at byte ${byte}`;
    case Rejection.CutShort:
      return `invalid JSON: unexpected end at byte ${byte}`;
    case Rejection.BadUtf8:
      return `invalid UTF-8 at byte ${byte}`;
    case Rejection.TooDeep:
      return `the JSON is nested deeper than ${LIMITS.eventDepth} levels at byte ${byte}`;
    case Rejection.NoTime:
      return `${clock} is missing or null`;
    case Rejection.BadTime:
      return `${clock} is neither ISO 8601, an epoch number, nor another known form of a date with its year`;
    case Rejection.AmbiguousTime:
      return `${clock} is ambiguous: set timeFormat to mdy if the month comes first, or to dmy if the day does; a year that comes first needs four digits`;
    case Rejection.AmbiguousNumber:
      return `${clock} is ambiguous: set timeFormat to millis if it is an epoch, or to dmy if it is a date such as YYYYMMDDhhmm`;
    case Rejection.AmbiguousZone:
      return `${clock} is ambiguous: its zone's abbreviation has several meanings; set timeZone to the zone that is meant`;
    case Rejection.WrongDateOrder:
      return `${clock} is no date in the order ${timeFormat}, which timeFormat names`;
    case Rejection.NoEpoch:
      return `${clock} is a number, but no plausible epoch; if it counts from 1970, set timeFormat to days, seconds, millis, micros or nanos`;
    case Rejection.TimeOutOfRange:
      return `${clock} is thousands of years away in ${timeFormat}, which timeFormat names`;
    case Rejection.NoEvents:
      return `there is no array at "${each.join(".")}", which each names`;
    case Rejection.TooManyEvents:
      return `one value holds more than ${LIMITS.eventsPerValue} events`;
    case Rejection.StrayQuote:
      return "a cell starts with a quote that is not closed; close it, or double it within quotes";
    case Rejection.ExtraCells:
      return `the row has ${byte} cells, and the header ${columns.length}; a cell with the separator in it needs quotes`;
    case Rejection.TooWide:
      return `the row has more than ${CELLS_MAX} cells`;
    case Rejection.CellNotUtf8:
      return `column "${columns[byte]}" is not UTF-8; save the file as CSV UTF-8`;
    case Rejection.RoundedCell:
      return `a spreadsheet has rounded the number in column "${columns[byte]}"; format that as text`;
    case Rejection.BrokenRow:
      return "a cell has a line break outside quotes, as a lone CR or after a backslash; put such cells in quotes";
    case Rejection.AmbiguousQuotes:
      return "the quotes in the row that ends here may enclose one cell, or be text in several cells or rows; save the table as CSV, or put quotes around each cell that has one, and double its own";
    case Rejection.Note:
      return "the row has only one cell, which looks like a title, a comment or a row that is not split; remove the line, or if that cell is data, put it in quotes and add a separator";
    case Rejection.Undecodable:
      return "the record's value can't be decoded";
    case Rejection.FutureTime:
      return `${clock} is more than ${formatDuration(LIMITS.aheadMs)} in the future${time && timeFormat ? `, with timeFormat ${timeFormat}` : ""}`;
  }
}

/** A filter for jq that gives each event a value of its own, at the same path. */
function spreadingFilter(each: readonly string[]): string {
  const names = each.map((name) => (/^[a-z_]\w*$/i.test(name) ? name : JSON.stringify(name)));
  return names.reduceRight((inner, name) => `{${name}: ${inner}}`, `.${names.join(".")}[]`);
}
