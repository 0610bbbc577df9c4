import { setInterval } from "node:timers/promises";
import { NDJSON_TYPE } from "@sketchd/formats";
import { callApi, DEFAULT_URL } from "../client/api.ts";
import { clickAt, history, REGULAR } from "./clicks.ts";

export const DEMO_CONFIG = `\
sources:
  clicks: { time: ts }
sketches:
  visitors: { source: clicks, type: hll, key: user, by: [page, country], window: 1h, retain: 30d }
  buyers: { source: clicks, type: hll, key: user, window: 1h, retain: 30d, where: { action: buy } }
  seen: { source: clicks, type: bloom, key: user, capacity: 500000, retain: 14d }
`;

const HISTORY_DAYS = 7;
const LIVE_INTERVAL_MS = 2000;
const EVENTS_PATH = "/v1/sources/clicks/events";

/** Posts a week of past clicks to `url`, prints commands to try, and then posts live clicks until `signal` aborts. */
export async function runDemo(url: string, signal: AbortSignal): Promise<void> {
  const post = (text: string): Promise<unknown> =>
    callApi({ url }, (sketchd) => sketchd.postBody("clicks", text, { type: NDJSON_TYPE, signal }));
  try {
    await post(history(HISTORY_DAYS, Date.now()));
    process.stdout.write(tour(url));
    for await (const now of setInterval(LIVE_INTERVAL_MS, Date.now, { signal })) await post(clickAt(now()));
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

function tour(url: string): string {
  const sketchd = (args: string): string =>
    `npx sketchd ${args}${url === DEFAULT_URL ? "" : ` --url ${url}`}`;
  const event = JSON.stringify({ ts: new Date(), user: "ada", page: "/", country: "GB" });
  return `
sketchd is serving ${HISTORY_DAYS} days of a made-up shop's clicks, and more keep coming.

  Open the console: ${url}/

Or try these in another terminal. Ctrl-C stops the demo.

  # How many distinct visitors, by page and by day?
  ${sketchd("count visitors --by page --top 5")}
  ${sketchd("count visitors --where country=DE --step 1d --tz Europe/Berlin")}
  ${sketchd("count buyers --from -24h")}

  # Seen before? Ask, send an event, and ask again.
  ${sketchd(`contains seen ${REGULAR} ada`)}
  curl ${url}${EVENTS_PATH} -H 'Content-Type: ${NDJSON_TYPE}' -d '${event}'
  curl '${url}/v1/sketches/seen/contains?key=ada'

  # What became of the events?
  ${sketchd("status")}

`;
}
