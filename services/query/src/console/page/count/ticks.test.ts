import fc from "fast-check";
import { ticksOf } from "./ticks.ts";

const HOUR_MS = 3_600_000;
const ticks = (from, to, zone, hours) =>
  ticksOf(Date.parse(from), Date.parse(to), zone, hours * HOUR_MS).map(
    ({ time, label }) => `${new Date(time).toISOString().slice(5, 16)} ${label}`,
  );

test("ticks keep to the wall clock where it changes", () => {
  expect(ticks("2026-03-28T17:00Z", "2026-03-29T22:00Z", "Europe/Berlin", 6)).toEqual([
    "03-28T17:00 18:00",
    "03-28T23:00 Mar 29",
    "03-29T04:00 06:00",
    "03-29T10:00 12:00",
    "03-29T16:00 18:00",
    "03-29T22:00 Mar 30",
  ]);
  expect(ticks("2026-10-24T23:00Z", "2026-10-25T02:00Z", "Europe/Berlin", 1)).toEqual([
    "10-24T23:00 01:00",
    "10-25T00:00 02:00",
    "10-25T01:00 02:00",
    "10-25T02:00 03:00",
  ]);
});

test("a tick has a date only at the start of that day, and otherwise the time that the zone's clocks show", () => {
  const zones = fc.constantFrom(
    "UTC",
    "Europe/Berlin",
    "America/Santiago",
    "Asia/Kathmandu",
    "Australia/Lord_Howe",
  );
  const starts = fc.integer({ min: Date.UTC(2025, 0), max: Date.UTC(2027, 0) });
  const spacings = fc.constantFrom(0.2, 1, 3, 6, 12, 24, 40, 150, 300).map((hours) => hours * HOUR_MS);
  fc.assert(
    fc.property(zones, starts, spacings, (timeZone, from, leastMs) => {
      const day = new Intl.DateTimeFormat("en-US", { timeZone, month: "short", day: "numeric" });
      const clock = new Intl.DateTimeFormat("en-GB", { timeZone, timeStyle: "short" });
      const found = ticksOf(from, from + 8 * leastMs, timeZone, leastMs);
      expect(found.length).toBeGreaterThan(3);
      for (const { time, label } of found)
        expect(label).toBe((day.format(time - 1) === day.format(time) ? clock : day).format(time));
    }),
    { seed: 1 },
  );
});
