// The traffic of a small web shop: a few popular pages, loyal and passing visitors, and busy afternoons.

const HOUR_MS = 3_600_000;
const USERS = 40_000;
const MEAN_CLICKS_PER_HOUR = 400;
const BUSIEST_HOUR_UTC = 15;

/** Most popular first. */
const PAGES = [
  "/",
  "/search",
  "/shoes",
  "/jackets",
  "/sale",
  "/cart",
  "/bags",
  "/checkout",
  "/help",
  "/about",
];
const COUNTRIES = ["US", "DE", "GB", "FR", "IN", "BR", "JP"];

/** The most loyal visitor, who is in every history. */
export const REGULAR = "user-0";

/** From 0 up to `count`, favouring the low ones. `share` is in [0, 1). */
function skewed(count: number, share: number): number {
  return Math.floor(count * share ** 2.5);
}

/** One line of NDJSON. */
export function clickAt(time: number, user = skewed(USERS, Math.random())): string {
  const page = PAGES[skewed(PAGES.length, Math.random())];
  const click = {
    ts: new Date(time).toISOString(),
    user: `user-${user}`,
    page,
    country: COUNTRIES[skewed(COUNTRIES.length, (user % 101) / 101)],
    action: page === "/checkout" && Math.random() < 0.6 ? "buy" : "view",
  };
  return `${JSON.stringify(click)}\n`;
}

export function history(days: number, now: number): string {
  const lines = [clickAt(now, 0)];
  for (let end = now; end > now - days * 24 * HOUR_MS; end -= HOUR_MS) {
    const daylight = Math.cos(((end / HOUR_MS - BUSIEST_HOUR_UTC) / 24) * 2 * Math.PI);
    const clicks = MEAN_CLICKS_PER_HOUR * (1 + 0.7 * daylight) * (0.8 + 0.4 * Math.random());
    for (let click = 0; click < clicks; click++) lines.push(clickAt(end - Math.random() * HOUR_MS));
  }
  return lines.join("");
}
