// The data sets that are queried. Each goes to a topic for sketchd, and to Redis under the keys that its users would
// choose.
import { randomUUID } from "node:crypto";
import type { Redis } from "ioredis";

const HOUR_MS = 3_600_000;
const USERS = 1_000_000;
/** Enough for a dense sketch in both sketchd and Redis. */
const USERS_AN_HOUR = 5000;
const IDS_PER_COMMAND = 10_000;
const SAMPLE_IDS = 250_000;

/** A little less than a week, so that no id expires during a run. */
const IDS_SPAN_MS = 167 * HOUR_MS;

export const ERROR_RATE = 0.001;
/** The README's filter, which names no capacity. */
export const WEEK_FILTER = { type: "bloom", key: "id", errorRate: ERROR_RATE, retain: "7d" };
export const DAYS = 30;
export const HOURS = 24 * DAYS;
export const FROM_MS = Date.parse("2026-03-01T00:00:00Z");
export const TO_MS = FROM_MS + HOURS * HOUR_MS;

/** A fixed permutation of all users, in which consecutive steps are far apart. */
const userAt = (step: number) => (step * 618_031) % USERS;

/** `lines` yields events as NDJSON. `truth` is valid once it has finished. */
export function denseHours(redis: Redis) {
  const users = new Set<number>();
  async function* lines() {
    for (let hour = 0; hour < HOURS; hour++) {
      // A fifth of an hour's users are new.
      const visitors = Array.from({ length: USERS_AN_HOUR }, (_, index) => userAt(1000 * hour + index));
      await redis.pfadd(`hour:${hour}`, visitors);
      for (const user of visitors) users.add(user);
      yield visitors.map((user) => `{"ts":${FROM_MS + hour * HOUR_MS},"user":${user}}\n`).join("");
    }
  }
  return { lines, truth: () => users.size };
}

/** Every page has visitors in every hour, and their number follows Zipf's law. */
export function hourlyPages(redis: Redis, pages: number, top: number) {
  const everyone = new Set<number>();
  const leaders = Array.from({ length: top }, () => new Set<number>());
  async function* lines() {
    for (let day = 0, step = 0; day < DAYS; day++) {
      const visitors = Array.from({ length: pages }, (): number[] => []);
      for (let hour = 24 * day; hour < 24 * (day + 1); hour++) {
        let text = "";
        for (let page = 1; page <= pages; page++) {
          for (let visit = 0; visit <= 500 / page; visit++) {
            const user = userAt(step++);
            visitors[page - 1].push(user);
            everyone.add(user);
            leaders[page - 1]?.add(user);
            text += `{"ts":${FROM_MS + hour * HOUR_MS},"user":${user},"page":"/p/${page}"}\n`;
          }
        }
        yield text;
      }
      await redis
        .pipeline(visitors.map((users, index) => ["pfadd", `/p/${index + 1}:${day}`, ...users]))
        .exec();
    }
  }
  return { lines, total: () => everyone.size, top: () => leaders.map((users) => users.size) };
}

/** The ids arrive at a steady rate over the last week. */
export function eventIds(redis: Redis, count: number) {
  const now = Date.now();
  const sample: string[] = [];
  async function* lines() {
    for (let made = 0; made < count; made += IDS_PER_COMMAND) {
      const ids = Array.from({ length: IDS_PER_COMMAND }, () => randomUUID());
      await redis.sadd("ids", ids);
      sample.push(...ids.slice(0, (SAMPLE_IDS * IDS_PER_COMMAND) / count));
      const ts = Math.round(now - IDS_SPAN_MS * (1 - made / count));
      yield ids.map((id) => `{"ts":${ts},"id":"${id}"}\n`).join("");
    }
  }
  return { lines, sample };
}
