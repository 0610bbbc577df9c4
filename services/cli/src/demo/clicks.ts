// The traffic of a small web shop: a few popular pages, loyal and passing visitors, busy afternoons and one sale.

const HOUR_MS = 3_600_000;
const USERS = 120_000;
const MEAN_CLICKS_PER_HOUR = 1100;
const BUSIEST_HOUR_UTC = 15;
const SALE_HOURS_AGO = 58;
const SIGNED_OUT_SHARE = 0.02;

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

/** The most frequent visitor, who is always among the generated clicks. */
export const REGULAR = "user-0";

/** Maps `share`, in [0, 1), to an integer in [0, count), favouring the low ones. */
function skewed(count: number, share: number): number {
  return Math.floor(count * share ** 2.5);
}

/** One line of NDJSON. */
export function clickAt(time: number, user = skewed(USERS, Math.random())): string {
  const isSignedOut = user > 0 && Math.random() < SIGNED_OUT_SHARE;
  const page = PAGES[skewed(PAGES.length, Math.random())];
  const click = {
    ts: Math.floor(time),
    user: isSignedOut ? null : `user-${user}`,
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
    const sale = 2 * Math.exp(-((((now - end) / HOUR_MS - SALE_HOURS_AGO) / 3) ** 2));
    const clicks = MEAN_CLICKS_PER_HOUR * (1 + 0.6 * daylight + sale) * (0.9 + 0.2 * Math.random());
    for (let click = 0; click < clicks; click++) lines.push(clickAt(end - Math.random() * HOUR_MS));
  }
  return lines.join("");
}
