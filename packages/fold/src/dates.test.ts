import { readDate } from "./dates.ts";

describe("dates", () => {
  test.each([
    "2026/03/14 15:04:05",
    "2026-3-14 3:04:05 pm",
    "14.03.2026 15:04:05",
    "14/03/2026, 15:04:05",
    "3/14/2026 3:04:05 PM",
    "14-Mar-2026 16:04:05+01",
    "March 14th, 2026 at 3:04:05 p.m.",
    "Sat, 14 Mar 2026 15:04:05 GMT",
    "Sat Mar 14 15:04:05 UTC 2026",
    "Sat Mar 14 2026 20:34:05 GMT+0530 (India Standard Time)",
    "14/Mar/2026:08:04:05 -0700",
    " 2026-03-14 15:04:05.000 UTC ",
  ])("%s", (text) => expect(readDate(text)).toBe(Date.parse("2026-03-14T15:04:05Z")));

  test.each([
    ["1.3.2026", "2026-03-01"],
    ["03/03/2026 12:00 AM", "2026-03-03"],
    ["Sept 1 2026", "2026-09-01"],
  ])("%s", (text, day) => expect(readDate(text)).toBe(Date.parse(day)));

  test.each(["01/03/2026", "1-3-2026 10:00", "14/03/26", "14-Mar-26"])("%s is ambiguous", (text) => {
    expect(readDate(text)).toBe("ambiguous");
  });

  test.each([
    "",
    "46095.5",
    "2026/02/30",
    "14.03.2026 15:04 CET",
    "14.03.2026 24:30",
    "3.14.2026",
    "1 May June",
    "15:04",
  ])("%j is none", (text) => {
    expect(readDate(text)).toBeUndefined();
  });
});
