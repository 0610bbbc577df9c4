import { setImmediate } from "node:timers/promises";
import { TimeSlice } from "./time-slice.ts";

// Time passes only as the loops work, so a busy machine changes nothing.
let now = 0;
beforeEach(() => void (performance.now = () => now));
afterEach(async () => {
  await setImmediate();
  delete performance.now;
});

async function work(ms: number) {
  const slice = new TimeSlice();
  for (let done = 0; done < ms; done++, now++) if (slice.isOver) await slice.next();
}

/** The work that was done in each turn of the event loop, until `running` ends. */
async function turnsOf(running: () => Promise<unknown>, eachTurn = () => {}): Promise<number[]> {
  const turns = [];
  let [before, isDone] = [now, false];
  void running().then(() => (isDone = true));
  while (!isDone) {
    eachTurn();
    await setImmediate();
    turns.push(now - before);
    before = now;
  }
  return turns;
}

const loops = (count: number, ms: number) => Promise.all(Array.from({ length: count }, () => work(ms)));

test("turns stay short while 500 loops run, and all of the loops end", async () => {
  const turns = await turnsOf(() => loops(500, 10));
  expect(turns.reduce((sum, ms) => sum + ms)).toBe(5000);
  expect(Math.max(...turns)).toBeLessThanOrEqual(6);
});

test("a short loop doesn't queue behind long ones", async () => {
  const [startedAt, long] = [now, loops(200, 50)];
  while (now - startedAt < 1000) await setImmediate();
  const askedAt = now;
  await new TimeSlice().next();
  expect(now - askedAt).toBeLessThanOrEqual(6);
  await long;
});

test("a long loop goes on through a flood of short ones", async () => {
  const [startedAt, long, flood] = [now, work(20), loops(1000, 1)];
  await long;
  expect(now - startedAt).toBeLessThan(100);
  await flood;
});

test("postponing leaves turns free, but can't stop the loops", async () => {
  const accept = () => (TimeSlice.postpone(), now++);
  const turns = await turnsOf(() => work(20), accept);
  expect(turns.filter((ms) => ms === 1).length).toBeGreaterThan(0.8 * turns.length);
});
