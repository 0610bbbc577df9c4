import { discard } from "./discard.ts";

test("empties every view of a large buffer", () => {
  const bytes = Buffer.alloc(2 ** 20);
  const [first, second] = [bytes.subarray(0, 10), bytes.subarray(10)];
  discard(first);
  discard(first);
  expect([bytes.length, first.length, second.length]).toEqual([0, 0, 0]);
});

test("leaves Node's pool alone", () => {
  const [small, neighbour] = [Buffer.from("small"), Buffer.from("neighbour")];
  discard(small);
  expect([`${small}`, `${neighbour}`]).toEqual(["small", "neighbour"]);
});
