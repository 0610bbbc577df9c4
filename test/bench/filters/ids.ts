// A stream of distinct ids, and the lookups that the benchmarks of filters time.
import assert from "node:assert/strict";
import { apiAt } from "../../support/index.ts";
import { httpCaller, jsonOf } from "../peers/questions/callers.ts";

const DAY_MS = 86_400_000;
const TODAY = Math.floor(Date.now() / DAY_MS) * DAY_MS;
export const ERROR_RATE = 0.001;
/** The README's filter, which has no `capacity`. */
export const WEEKLY = { source: "clicks", type: "bloom", key: "id", errorRate: ERROR_RATE, retain: "7d" };

/** An event has this many ids, so that the benchmarks spend their time on the filter. */
const IDS_PER_EVENT = 1000;
const EVENTS_PER_CHUNK = 100;
const ENDINGS = Array.from({ length: IDS_PER_EVENT }, (_, index) => String(index).padStart(3, "0"));
const REQUESTS = 200;

/** A day's ids are `${day}-0000` and so on. `day` is 0 for today, and counts back. */
function idOf(day: number, index: number): string {
  return `${day}-${Math.floor(index / IDS_PER_EVENT)}${ENDINGS[index % IDS_PER_EVENT]}`;
}

/** NDJSON of one day's ids, in chunks. */
export function* idsOfDay(day: number, count: number): Generator<Buffer> {
  const events = Math.ceil(count / IDS_PER_EVENT);
  for (let first = 0; first < events; first += EVENTS_PER_CHUNK) {
    let text = "";
    for (let event = first; event < Math.min(first + EVENTS_PER_CHUNK, events); event++) {
      const start = `${day}-${event}`;
      text += `{"ts":${TODAY - day * DAY_MS},"id":["${start}${ENDINGS.join(`","${start}`)}"]}\n`;
    }
    yield Buffer.from(text);
  }
}

/** Fails unless the filter has an even sample of the day's ids. */
export async function assertHasDay(url: string, day: number, count: number, sample = 2000): Promise<void> {
  const keys = Array.from({ length: sample }, (_, index) => idOf(day, Math.floor((index * count) / sample)));
  const { present } = await apiAt(url).contains("seen", keys);
  assert.equal(present.indexOf(false), -1, `an id of day ${day} was denied`);
}

/** One client sends requests of absent keys, one after another, for `seconds`. */
export async function lookUpAbsent(
  url: string,
  keysPerRequest: number,
  seconds: number,
  requests = REQUESTS,
) {
  const { prepare, close } = await httpCaller(url);
  const calls = Array.from({ length: requests }, (_, request) => {
    const keys = Array.from({ length: keysPerRequest }, (_, index) => `absent-${request}-${index}`);
    return prepare("/v1/sketches/seen/contains", JSON.stringify({ keys }));
  });
  const replies = [];
  const started = performance.now();
  let sent = 0;
  while (performance.now() - started < 1000 * seconds)
    replies[sent % requests] = await calls[sent++ % requests]();
  const ms = (performance.now() - started) / sent;
  close();
  const answers = replies.map((reply) => jsonOf(reply()));
  const found = answers.flatMap(({ present }) => present.filter(Boolean)).length;
  return {
    ms,
    keysPerSecond: Math.round((1000 * keysPerRequest) / ms),
    observedRate: found / (answers.length * keysPerRequest),
    reportedRate: answers.at(-1).errorRate,
  };
}
