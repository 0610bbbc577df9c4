import fc from "fast-check";
import { DAY, HOUR, sketchOf } from "../../testing/sketches.ts";
import { firstFromClearOf, parseRolling, parseStep, spansOf } from "./steps.ts";

function spans(step, zone, from, to, { window = "15m", rollingMs = undefined, horizon = -Infinity } = {}) {
  const range = { from: Date.parse(from), to: Date.parse(to) };
  const rolling = rollingMs && { unit: "ms", size: rollingMs };
  return spansOf(sketchOf({ window }), { step: parseStep(step), zone, rolling }, range, horizon);
}

const iso = (time) => new Date(time).toISOString().slice(0, 16);
const hours = (all) => all.map(({ from, to }) => (to - from) / HOUR);
const starts = (all) => all.map(({ start }) => iso(start));

test("days follow the clocks", () => {
  expect(hours(spans("1d", "America/New_York", "2024-03-09T05:00Z", "2024-03-12T04:00Z"))).toEqual([
    24, 23, 24,
  ]);
  expect(hours(spans("1d", "Europe/Berlin", "2024-10-25T22:00Z", "2024-10-28T23:00Z"))).toEqual([24, 25, 24]);
  expect(hours(spans("1d", "Australia/Lord_Howe", "2024-10-05T13:30Z", "2024-10-06T13:00Z"))).toEqual([23.5]);
});

test("a day whose midnight was skipped starts at one, and a skipped day has no row", () => {
  expect(starts(spans("1d", "America/Sao_Paulo", "2018-11-04T03:00Z", "2018-11-05T03:00Z"))).toEqual([
    "2018-11-04T03:00",
    "2018-11-05T02:00",
  ]);
  expect(hours(spans("1d", "Pacific/Apia", "2011-12-29T10:00Z", "2011-12-31T10:00Z"))).toEqual([24, 24]);
});

test("steps at the edges are clipped, and keep their own start", () => {
  const weeks = spans("1w", "UTC", "2024-03-06", "2024-03-12");
  expect(starts(weeks)).toEqual(["2024-03-04T00:00", "2024-03-11T00:00"]);
  expect(hours(weeks)).toEqual([5 * 24, 24]);
});

test("three months are a quarter", () => {
  expect(starts(spans("3mo", "UTC", "2024-02-10", "2024-04-02"))).toEqual([
    "2024-01-01T00:00",
    "2024-04-01T00:00",
  ]);
});

test("steps tile any range, and start where Intl says that a day, week or month does", () => {
  const zones = [
    "UTC",
    "America/St_Johns",
    "Asia/Kathmandu",
    "Europe/London",
    "Pacific/Kiritimati",
    "America/Havana",
  ];
  const quarterHours = fc.integer({ min: 1_500_000, max: 2_000_000 }).map((count) => (count * HOUR) / 4);
  const property = fc.property(
    fc.constantFrom(...zones),
    fc.constantFrom("1d", "1w", "1mo"),
    quarterHours,
    fc.integer({ min: 1, max: 70 }),
    (zone, step, from, days) => {
      const to = from + days * DAY;
      const all = spans(step, zone, `${iso(from)}Z`, `${iso(to)}Z`);
      expect([...all.map((span) => span.from), to]).toEqual([from, ...all.map((span) => span.to)]);

      const dates = new Intl.DateTimeFormat("sv-SE", { timeZone: zone });
      const nameOf = (time) => {
        const date = dates.format(time);
        if (step === "1w") return Math.floor((Date.parse(date) - Date.parse("2001-01-01")) / (7 * DAY));
        return step === "1d" ? date : date.slice(0, 7);
      };
      for (const { start, to } of all) {
        expect(nameOf(start)).not.toBe(nameOf(start - 1));
        expect(nameOf(start)).toBe(nameOf(to - 1));
      }
    },
  );
  fc.assert(property, { seed: 2, numRuns: 60 });
});

test("rolling rows look back by calendar days, and before the range", () => {
  const [row] = spans("1d", "America/New_York", "2024-03-12T04:00Z", "2024-03-13T04:00Z", {
    rollingMs: 7 * DAY,
  });
  expect([row.from, row.start, row.to].map(iso)).toEqual([
    "2024-03-06T05:00",
    "2024-03-12T04:00",
    "2024-03-13T04:00",
  ]);
});

test("a rolling row that would reach past the horizon is left out", () => {
  const options = { rollingMs: 3 * DAY, horizon: Date.parse("2024-03-01") };
  expect(starts(spans("1d", "UTC", "2024-03-01", "2024-03-05", options))).toEqual([
    "2024-03-03T00:00",
    "2024-03-04T00:00",
  ]);
});

test.each([
  ["1d", "Asia/Kolkata", "1h", undefined, "30m"],
  ["1d", "Asia/Kathmandu", "1h", undefined, "15m"],
  ["1d", "Europe/Berlin", "1d", undefined, "1h"],
  ["90m", "UTC", "1h", undefined, "30m"],
  ["1w", "UTC", "7d", undefined, "1d"],
  ["1d", "UTC", "1d", 36 * HOUR, "12h"],
])(
  "steps of %s in %s don't fit windows of %s, and the error names one that does",
  (step, zone, window, rollingMs, fit) => {
    const ask = (window) => spans(step, zone, "2024-02-01", "2024-02-15", { window, rollingMs });
    expect(() => ask(window)).toThrow(`a sketch with window: ${fit} can`);
    expect(ask(fit)).not.toEqual([]);
  },
);

test("too many steps are refused before any is made", () => {
  expect(() => spans("1d", "Europe/Berlin", "0001-01-01", "9999-01-01")).toThrow("at most 10000 rows");
});

test("rolling in months follows the zone's calendar, and a short month doesn't turn it back", () => {
  const series = { step: parseStep("1d"), zone: "Europe/Berlin", rolling: parseRolling("1mo") };
  const range = { from: Date.parse("2024-03-26T23:00Z"), to: Date.parse("2024-04-01T22:00Z") };
  const starts = spansOf(sketchOf({ window: "1h" }), series, range, -Infinity).map(({ from }) => from);
  // The rows of 27 March to 1 April start on 28 and 29 February, three times on 1 March, and on 2 March.
  const days = ["02-28", "02-29", "03-01", "03-01", "03-01", "03-02"];
  expect(starts).toEqual(days.map((day) => Date.parse(`2024-${day}T00:00+01:00`)));
  expect(firstFromClearOf(series, starts[2])).toBe(Date.parse("2024-03-29T00:00+01:00"));
});
