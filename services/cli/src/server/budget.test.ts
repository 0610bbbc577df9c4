import { memory, QuestionMemory } from "@sketchd/async";
import { LIMITS } from "@sketchd/core";
import { defaultLimit, parseSize, planMemory } from "./budget.ts";

const [MiB, GiB] = [2 ** 20, 2 ** 30];
const ALL = ["worker", "merger", "query", "replicator", "dedupe"];

test("a size needs a unit, and every unit is binary", () => {
  for (const text of ["512MB", "512MiB", "512Mi", "512m", "512 mb", "0.5g", "524288K"])
    expect([text, parseSize(text)]).toEqual([text, 512 * MiB]);
  for (const text of ["", "512", "MB", "-1g", "1e3m", "1.g", "512b", "99999999t"])
    expect([text, parseSize(text)]).toEqual([text, undefined]);
});

test("a fifth over the default still fits the container, or else the machine", () => {
  for (const bytes of [256 * MiB, GiB, 20 * GiB]) {
    expect(defaultLimit(bytes, 64 * GiB) * 1.2).toBeLessThan(bytes);
    expect(defaultLimit(0, bytes) * 1.2).toBeLessThan(bytes);
  }
  expect(defaultLimit(2 ** 64, 64 * GiB)).toBe(16 * GiB);
});

test.each([
  ["serve on a machine with 4 GiB", ALL, defaultLimit(0, 4 * GiB)],
  ["the chart's merger", ["merger"], defaultLimit(2 * GiB, 64 * GiB)],
  ["the chart's query process", ["query"], defaultLimit(1536 * MiB, 64 * GiB)],
])("%s serves the largest requests", (_name, roles, defaultBytes) => {
  const plan = planMemory(roles, false, undefined, defaultBytes);
  memory.configure(plan);
  for (const kind of [
    { use: "scans", copies: 1 },
    { use: "questions", copies: 2 },
  ])
    if (plan.uses.includes(kind.use))
      expect(new QuestionMemory(kind).bytesMax).toBe(LIMITS.rowBytesPerQuestion);
  expect(memory.shareOf("posts")).toBeGreaterThan(4 * LIMITS.requestBytes);
});

test("too little is refused with the least that works, and a default is raised to that", () => {
  const least = planMemory(["merger"], false, undefined, MiB).limitBytes;
  expect(planMemory(["merger"], false, least).limitBytes).toBe(least);
  expect(() => planMemory(["merger"], false, least - MiB)).toThrow(`needs at least ${least / MiB}MB`);
});
