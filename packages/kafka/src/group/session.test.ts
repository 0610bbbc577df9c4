import { jest } from "@jest/globals";
import { REBALANCE_TIMEOUT_MS, Session, SESSION_TIMEOUT_MS } from "./session.ts";

let now: number;
let lapses: number;
let session: Session;

// The clock and the timers move apart, as they do in a process that was paused.
beforeEach(() => {
  jest.useFakeTimers({ doNotFake: ["performance"] });
  jest.spyOn(performance, "now").mockImplementation(() => now);
  now = lapses = 0;
  session = new Session(() => lapses++);
  session.settled(0);
  session.heard(0);
});

afterEach(() => {
  jest.restoreAllMocks();
  jest.useRealTimers();
});

test("is over after a sleep, before any timer has fired", () => {
  now = SESSION_TIMEOUT_MS / 2;
  expect(session.live()).toBe(true);
  now = SESSION_TIMEOUT_MS;
  expect([session.live(), lapses]).toEqual([false, 0]);
  jest.runAllTimers();
  expect(lapses).toBe(1);
});

test("counts from when a heartbeat was sent, not from its answer", () => {
  now = 5000;
  session.heard(1000);
  now = 1000 + SESSION_TIMEOUT_MS;
  expect(session.live()).toBe(false);
});

test("reports a lapse before a late answer renews it", () => {
  now = SESSION_TIMEOUT_MS + 1000;
  session.heard(now);
  expect([session.live(), lapses]).toEqual([true, 1]);
});

test("isn't kept alive by heartbeats through a round that the member never joins", () => {
  for (; now <= REBALANCE_TIMEOUT_MS; now += 1000) session.heard(now);
  expect([session.live(), lapses]).toEqual([false, 1]);
});
