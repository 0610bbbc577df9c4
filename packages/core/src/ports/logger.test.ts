import { jest } from "@jest/globals";
import { throttled } from "./logger.ts";

afterEach(() => jest.useRealTimers());

test("a repeated message is throttled, with a count of suppressed lines, and other messages are not", () => {
  jest.useFakeTimers();
  const lines = [];
  const log = throttled({ warn: (fields, message) => lines.push({ ...fields, message }) });
  for (let offset = 0; offset < 1000; offset++) log.warn({ offset }, "rejected");
  log.warn({}, "other");
  jest.advanceTimersByTime(10_000);
  log.warn({ offset: 1000 }, "rejected");
  expect(lines).toEqual([
    ...[0, 1, 2, 3, 4].map((offset) => ({ offset, message: "rejected" })),
    { message: "other" },
    { offset: 1000, suppressed: 995, message: "rejected" },
  ]);
});
