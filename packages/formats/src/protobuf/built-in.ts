// The files that Confluent's registry has built in, and that schemas therefore import with no reference.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

/** protobufjs ships these as files. It has the rest of google/protobuf in `protobuf.common`. */
const SHIPPED = /^google\/protobuf\/(?:api|descriptor|source_context|type)\.proto$/;

/** A message whose fields are numbered in order, from 1. */
function message(name: string, fields: string, more = ""): string {
  const numbered = fields.split(", ").map((field, index) => `${field} = ${index + 1};`);
  return `message ${name} { ${numbered.join(" ")} ${more} }`;
}

/** An enum whose symbols are numbered in order, from 0. */
function enumeration(name: string, symbols: string): string {
  const numbered = symbols.split(" ").map((symbol, index) => `${symbol} = ${index};`);
  return `enum ${name} { ${numbered.join(" ")} }`;
}

// Google's own package of the google/type files, google-proto-files, unpacks to 70 MB.
const DEFINITIONS: Record<string, string[]> = {
  "confluent/meta": [
    message("Meta", "string doc, map<string,string> params, repeated string tags, repeated Rule rules"),
    message("Rule", "string name, string doc, string expr, string sql"),
  ],
  "confluent/type/decimal": [message("Decimal", "bytes value, uint32 precision, int32 scale")],
  "confluent/type/variant": [message("Variant", "bytes metadata, bytes value")],
  // The path that Confluent's Python and Go clients have used.
  "confluent/types/decimal": ['import "confluent/type/decimal.proto";'],
  "google/type/calendar_period": [
    enumeration("CalendarPeriod", "CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR"),
  ],
  "google/type/color": [
    'import "google/protobuf/wrappers.proto";',
    message("Color", "float red, float green, float blue, google.protobuf.FloatValue alpha"),
  ],
  "google/type/date": [message("Date", "int32 year, int32 month, int32 day")],
  "google/type/datetime": [
    'import "google/protobuf/duration.proto";',
    message(
      "DateTime",
      "int32 year, int32 month, int32 day, int32 hours, int32 minutes, int32 seconds, int32 nanos",
      "oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; }",
    ),
    message("TimeZone", "string id, string version"),
  ],
  "google/type/dayofweek": [
    enumeration(
      "DayOfWeek",
      "DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY",
    ),
  ],
  "google/type/decimal": [message("Decimal", "string value")],
  "google/type/expr": [
    message("Expr", "string expression, string title, string description, string location"),
  ],
  "google/type/fraction": [message("Fraction", "int64 numerator, int64 denominator")],
  "google/type/interval": [
    'import "google/protobuf/timestamp.proto";',
    message("Interval", "google.protobuf.Timestamp start_time, google.protobuf.Timestamp end_time"),
  ],
  "google/type/latlng": [message("LatLng", "double latitude, double longitude")],
  "google/type/localized_text": [message("LocalizedText", "string text, string language_code")],
  "google/type/money": [message("Money", "string currency_code, int64 units, int32 nanos")],
  "google/type/month": [
    enumeration(
      "Month",
      "MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER",
    ),
  ],
  "google/type/phone_number": [
    "message PhoneNumber {",
    "oneof kind { string e164_number = 1; ShortCode short_code = 2; } string extension = 3;",
    message("ShortCode", "string region_code, string number"),
    "}",
  ],
  "google/type/postal_address": [
    message(
      "PostalAddress",
      "int32 revision, string region_code, string language_code, string postal_code, string sorting_code, " +
        "string administrative_area, string locality, string sublocality, repeated string address_lines, " +
        "repeated string recipients, string organization",
    ),
  ],
  "google/type/quaternion": [message("Quaternion", "double x, double y, double z, double w")],
  "google/type/timeofday": [message("TimeOfDay", "int32 hours, int32 minutes, int32 seconds, int32 nanos")],
};

const FILES = new Map(
  Object.entries(DEFINITIONS).map(([path, parts]) => [
    `${path}.proto`,
    `syntax = "proto3"; package ${path.split("/").slice(0, -1).join(".")}; ${parts.join(" ")}`,
  ]),
);

export function builtInProto(path: string): string | undefined {
  if (!SHIPPED.test(path)) return FILES.get(path);
  return readFileSync(createRequire(import.meta.url).resolve(`protobufjs/${path}`), "utf8");
}
