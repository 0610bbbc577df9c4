import assert from "node:assert/strict";
import { interleave, median } from "../../measure.ts";
import { timeCommand } from "../children.ts";
import { pythonProgram } from "../python.ts";
import type { Row } from "../section.ts";

/** The ids, keys or groups of a full run. */
export const ITEMS = 1_000_000;
const BATCH_ITEMS = 10_000;

/** Takes the round's number, and returns the time in ms. */
export type Timed = (round: number) => Promise<number>;

/** Times the work from start to end. The check of its answer is not timed. */
export function timed<Answer>(
  work: (round: number) => Answer | Promise<Answer>,
  check: (answer: Answer, round: number) => unknown,
): Timed {
  return async (round) => {
    const started = performance.now();
    const answer = await work(round);
    const ms = performance.now() - started;
    await check(answer, round);
    return ms;
  };
}

/** Times a query of the table `t`, which DuckDB has loaded from the NDJSON file. It must return the one number. */
export function duckDb(file: string, columns: string, query: string, expected: number): Timed {
  return async () => {
    const { stdout } = await timeCommand([...pythonProgram("duckdb_query"), file, columns, query]);
    const { ms, answer } = JSON.parse(stdout);
    assert.equal(answer, expected);
    return ms;
  };
}

/** Returns a function that makes a row, whose target is twice the peer's time. */
export function racesOf(rounds: number) {
  return async (measure: string, sketchd: Timed, name: string, peer: Timed): Promise<Row> => {
    const ms = await interleave(rounds, { sketchd, peer });
    const figure = median(ms.peer);
    return {
      measure,
      unit: "ms",
      sketchd: median(ms.sketchd),
      peer: { name, figure },
      target: { atMost: 2 },
    };
  };
}

export function batchesOf<Item>(count: number, itemAt: (index: number) => Item): Item[][] {
  return Array.from({ length: Math.ceil(count / BATCH_ITEMS) }, (_, batch) =>
    Array.from({ length: Math.min(BATCH_ITEMS, count - batch * BATCH_ITEMS) }, (_, index) =>
      itemAt(batch * BATCH_ITEMS + index),
    ),
  );
}

export async function bodyOf(url: string, init?: RequestInit): Promise<Buffer> {
  const response = await fetch(url, init);
  const body = Buffer.from(await response.arrayBuffer());
  if (!response.ok) assert.fail(body.toString());
  return body;
}
