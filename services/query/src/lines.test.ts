import fc from "fast-check";
import { runsOfLines } from "./lines.ts";

test("however a body arrives, its runs hold all of it and split no line", () => {
  const texts = fc.array(fc.string({ unit: fc.constantFrom("a", "b", "c", "\n") }));
  const property = fc.property(texts, fc.integer({ min: 1, max: 8 }), (chunks, runBytes) => {
    const buffers = chunks.map((text) => Buffer.from(text));
    const runs = Array.from(runsOfLines(buffers, runBytes), String);
    expect(runs.join("")).toBe(chunks.join(""));
    expect(runs.slice(0, -1).filter((run) => !run.endsWith("\n"))).toEqual([]);
  });
  fc.assert(property, { seed: 6, numRuns: 500 });
});
