import { parseConfig } from "@sketchd/runtime";
import { checkOutputs } from "./config.ts";

const KAFKA = "kafka: { brokers: ['kafka:9092'] }";
const DEDUPE = "dedupe: { d: { source: clicks, key: id, within: 1h, order: false, output: unique } }";

function outputOf(settings: string, sections = `${KAFKA}\n${DEDUPE}`) {
  const text = `outputs:
  o: { ${settings.includes("sketch:") ? "" : "sketch: users, "}${settings} }
sources:
  clicks: { topic: [web, ios], deadLetter: dead }
  logs: { topic: { pattern: 'logs-.*' } }
sketches:
  users: { source: clicks, type: hll, key: id, by: [a.b, a_b, output, missing, zip], window: 1h, retain: 40d }
  ever: { source: clicks, type: hll, key: id }
  days: { source: clicks, type: bitmap, key: id, window: 1d, retain: 1d }
  seen: { source: clicks, type: bloom, key: id }
${sections}`;
  return parseConfig(text, "s.yaml", {}, checkOutputs).outputs[0];
}

test("where keeps the digits that were written, and takes null", () => {
  expect(outputOf("where: { zip: [01234, null], a.b: true }, over: 24h, metrics: true")).toMatchObject({
    where: new Map([
      ["zip", ["01234", null]],
      ["a.b", ["true"]],
    ]),
    overMs: 86_400_000,
  });
});

test.each([
  "by: [zip], step: 1d, tz: Europe/Berlin, topic: t",
  "by: zip, over: 1h, min: 100, topic: t",
  "over: 40d, min: 100, topic: t, metrics: true",
  "by: zip, step: 1d, rolling: 1mo, top: 5, min: 2, topic: t, metrics: true",
  "step: 1mo, topic: sketchd-monthly",
  "by: [a.b, a_b, output], step: 1h, topic: t",
  "sketch: ever, metrics: true",
  "sketch: days, step: 1d, topic: t",
])("%s can run", (settings) => {
  expect(outputOf(settings).name).toBe("o");
});

test.each([
  ["sketch: user, metrics: true", ".sketch names no sketch; under sketches there are: users,"],
  ["sketch: seen, metrics: true", ".sketch can't be used: .* of type bloom, which can't count"],
  ["from: -1h, metrics: true", ".from is not a setting"],
  ["step: 1d", " sends its rows nowhere"],
  ["by: city, top: 1, metrics: true", '.by .* is not grouped by "city"'],
  ["by: [zip, zip], top: 1, metrics: true", ".by names a field twice"],
  ["where: { city: x }, metrics: true", '.where .* is not grouped by "city"'],
  ["where: { zip: { gt: 1 } }, metrics: true", ".where.zip must be a value, null or a list"],
  ["top: 5, metrics: true", ".top .* needs by"],
  ["by: zip, top: 10001, metrics: true", ".top .*10000"],
  ["by: zip, over: 1h, min: -1, topic: t", ".min can't be used"],
  ["step: daily, topic: t", '.step can\'t be used: "daily" is not a step'],
  ["step: 60, topic: t", '.step can\'t be used: "60" is not a step'],
  ["step: 90m, topic: t", ".step .* a sketch with window: 30m can"],
  ["sketch: ever, step: 1d, topic: t", ".step .* has no window"],
  ["step: 2mo, topic: t", ".step .* retains 40d, .* at least 6\\dd"],
  ["step: 1mo, metrics: true", ".step .* until the next has ended; .* at least 62d"],
  ["step: 1d, tz: Berlin, topic: t", '.tz can\'t be used: "Berlin" is not a time zone'],
  [
    "sketch: days, step: 1d, tz: Europe/Berlin, topic: t",
    ".step .* in Europe/Berlin; a sketch with window: 1h can",
  ],
  ["tz: UTC, metrics: true", ".tz .* needs step"],
  ["rolling: 7d, metrics: true", ".rolling .* needs step"],
  ["step: 1h, rolling: 90m, topic: t", ".rolling .* can't form"],
  ["step: 1d, rolling: 2mo, topic: t", ".rolling .* retains 40d"],
  ["step: 1d, over: 1d, topic: t", ".over can't stand beside step"],
  ["over: 10m, metrics: true", ".over .* the 1h windows .* can't form a stretch of 10m"],
  ["over: 41d, metrics: true", ".over .* at least 41d"],
  ["sketch: ever, over: 1h, metrics: true", ".over .* has no window"],
  ["topic: t", ".topic needs step"],
  ["over: 1h, topic: t", ".over needs min"],
  ["by: zip, over: 1h, min: 5, top: 5, topic: t", ".top would hide groups"],
  ["by: zip, metrics: true", ".metrics .* needs top"],
  ["by: [a.b, a_b], top: 1, metrics: true", '.by .* "a_b" would have the label a_b, which "a.b" has too'],
  ["by: output, top: 1, metrics: true", ".by .* label output, which sketchd sets"],
  ["by: missing, top: 1, metrics: true", ".by .* label missing, which sketchd sets"],
  ["step: 1d, topic: 'a b'", ".topic must be a Kafka topic's name"],
  ["step: 1d, topic: ios", '.topic .* source "clicks" reads'],
  ["step: 1d, topic: logs-daily", '.topic .* source "logs" reads'],
  ["step: 1d, topic: dead", ".topic .* dead letters"],
  ["step: 1d, topic: unique", '.topic .* dedupe "d" writes'],
  ["step: 1d, topic: sketchd-state", ".topic .* an internal topic"],
  ["step: 1d, topic: __consumer_offsets", ".topic .* an internal topic"],
])("%s is refused, by its line and setting", (settings, problem) => {
  expect(() => outputOf(settings)).toThrow(new RegExp(`^s\\.yaml:2: outputs\\.o${problem}`));
});

test("standalone has gauges, but no topics", () => {
  expect(outputOf("metrics: true", "").metrics).toBe(true);
  expect(() => outputOf("step: 1d, topic: t", "")).toThrow("outputs.o.topic needs a kafka section");
});
