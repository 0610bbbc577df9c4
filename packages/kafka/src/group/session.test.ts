import { jest } from "@jest/globals";
import { REBALANCE_TIMEOUT_MS, Session, SESSION_TIMEOUT_MS } from "./session.ts";

let now: number;
let expiries: number;
let session: Session;

// The clock and the timers move apart, as they do in a process that was paused.
beforeEach(() => {
  jest.useFakeTimers({ doNotFake: ["performance"] });
  jest.spyOn(performance, "now").mockImplementation(() => now);
  now = expiries = 0;
  session = new Session(() => expiries++);
  session.confirmStable(0);
  session.confirmHeartbeat(0);
});

afterEach(() => {
  jest.restoreAllMocks();
  jest.useRealTimers();
});

test("is over after a sleep, before any timer has fired", () => {
  now = SESSION_TIMEOUT_MS / 2;
  expect(session.live()).toBe(true);
  now = SESSION_TIMEOUT_MS;
  expect([session.live(), expiries]).toEqual([false, 0]);
  jest.runAllTimers();
  expect(expiries).toBe(1);
});

test("counts from when a heartbeat was sent, not from its response", () => {
  now = 5000;
  session.confirmHeartbeat(1000);
  now = 1000 + SESSION_TIMEOUT_MS;
  expect(session.live()).toBe(false);
});

test("reports an expiry before a late response renews it", () => {
  now = SESSION_TIMEOUT_MS + 1000;
  session.confirmHeartbeat(now);
  expect([session.live(), expiries]).toEqual([true, 1]);
});

test("isn't kept alive by heartbeats through a rebalance that the member never joins", () => {
  for (; now <= REBALANCE_TIMEOUT_MS; now += 1000) session.confirmHeartbeat(now);
  expect([session.live(), expiries]).toEqual([false, 1]);
});
