import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import {
  apiAt,
  createScope,
  describeWith,
  runSketchd,
  sharedKafka,
  startSketchd,
  tempDir,
  uniqueName,
  until,
} from "../support/index.ts";
import { capture, launchChromium, openTab, PHONE, PLAIN_HOST, setHidden } from "./browser.ts";
import { startProxy } from "./proxy.ts";

const MARKUP = "<img src=x onerror=alert(1)>";
const HOUR_MS = 3_600_000;
const SHELL_TEXT = `it's $(echo x) "a&b" \`id\` \\ !é`;
const LONG_NAME = "weekly_active_accounts_by_subscription_plan_and_region_v2";
const LONG_FIELD = "properties.subscription.current_plan.marketing_display_name";
const LONG_VALUE = `/${"very-long-path".repeat(12)}`;
const range = (length) => Array.from({ length }, (_, index) => index);
const daysAgo = (days) => new Date(Date.now() - days * 24 * HOUR_MS).toISOString();

const config = {
  sources: { clicks: { time: "ts" }, logins: {}, quiet: {}, hours: { time: "ts" }, orders: { time: "ts" } },
  sketches: {
    visitors: { source: "clicks", type: "hll", key: "user", by: ["page"], window: "1h", retain: "30d" },
    odd: { source: "clicks", type: "hll", key: "user", window: "7m" },
    seen: { source: "clicks", type: "bloom", key: ["shop", "user"], by: ["page"] },
    lately: { source: "clicks", type: "bloom", key: "user", window: "1d", retain: "30d", capacity: 100 },
    members: { source: "logins", type: "bitmap", key: "id" },
    idle: { source: "quiet", type: "hll", key: "user" },
    hourly: { source: "hours", type: "bitmap", key: "id", window: "1h" },
    daily: { source: "hours", type: "bitmap", key: "id", window: "1d" },
    buyers: { source: "orders", type: "hll", key: "user", by: ["shop", "item"], window: "1h" },
  },
};

/** One id for each hour around both of a year's clock changes in Berlin, so a day's count is its length. */
const hours = ["2026-03-26T23:00Z", "2026-10-22T22:00Z"].flatMap((start) =>
  range(120).map((hour) => {
    const ts = Date.parse(start) + hour * HOUR_MS;
    return { ts, id: ts / HOUR_MS };
  }),
);

/** Shop n has 10 - n buyers in each of 12 hours. The first has 1,100 items of two buyers, and one of a single buyer. */
const orders = [
  ...range(9).flatMap((shop) =>
    range(12).flatMap((hour) =>
      range(10 - shop).map((user) => ({
        ts: Date.now() - hour * HOUR_MS,
        shop: `shop-${shop}`,
        item: "socks",
        user,
      })),
    ),
  ),
  ...range(2200).map((n) => ({ ts: Date.now(), shop: "shop-0", item: `item-${n >> 1}`, user: n % 2 })),
  { ts: Date.now(), shop: "shop-0", item: "rare", user: 0 },
];

function clicks(page, users, hoursAgo) {
  return users.map((user) => ({ ts: Date.now() - hoursAgo * HOUR_MS, shop: 7, page, user }));
}

describeWith(["chromium", "curl"], "the console", () => {
  let browser, server, tab, page, origin;
  const others = [];
  const auth = {
    readToken: "read-0123456789abcdef0123456789abcdef",
    writeToken: "write-0123456789abcdef0123456789abcdef",
  };

  beforeAll(async () => {
    [browser, server] = await Promise.all([launchChromium(), startSketchd("serve", { config })]);
    await apiAt(server.url).post("clicks", [
      ...clicks("/", ["a", "b", "c", "d"], 50),
      ...clicks(MARKUP, ["a", "e"], 3),
      ...clicks(null, ["f", null], 3),
      { user: "timeless" },
    ]);
    await apiAt(server.url).post("logins", [{ id: 1 }, { id: 2 }]);
    await apiAt(server.url).post("hours", hours);
    await apiAt(server.url).post("orders", orders);
  });
  afterAll(() => Promise.all([browser?.close(), ...[server, ...others].map((each) => each?.kill())]));

  beforeEach(async () => {
    tab = await openTab(browser);
    page = tab.page;
  });
  afterEach(async () => {
    await page.close();
    expect(tab.faults).toEqual([]);
    expect(new Set(tab.requests.map((url) => new URL(url).origin))).toEqual(
      new Set([new URL(origin).origin]),
    );
  });

  const open = (search = "", url = server.url) => page.goto(`${(origin = url)}/${search}`);
  const button = (name) => page.getByRole("button", { name });
  const shows = (text, within = page) => within.getByText(text).first().waitFor();
  const counts = (count) => page.locator(`.total data[value="${count}"]`).waitFor();
  const parameters = () => Object.fromEntries(new URL(page.url()).searchParams);
  const panel = (name) => page.getByRole("region", { name });
  const texts = (locator, expected) =>
    until(async () => (expect(await locator.allTextContents()).toEqual(expected), true), "the texts", 20_000);
  const painted = (expected) =>
    until(
      async () => (expect(await page.evaluate("painted")).toMatchObject(expected), true),
      "the chart",
      20_000,
    );
  const hasFocus = (locator) => locator.and(page.locator(":focus")).waitFor();
  const pageWidth = () => page.evaluate("document.documentElement.scrollWidth");

  async function moveTo(timezoneId) {
    await page.close();
    tab = await openTab(browser, timezoneId);
    page = tab.page;
  }

  /** Reads the chart from its first point on, with the keyboard. */
  async function reads(readings) {
    for (const [index, reading] of readings.entries()) {
      await page.getByRole("slider").press(index === 0 ? "Home" : "ArrowRight");
      await texts(page.locator(".reading"), [reading]);
    }
  }

  async function download(within) {
    const [file] = await Promise.all([
      page.waitForEvent("download"),
      within.getByLabel("Download CSV").click(),
    ]);
    return {
      name: file.suggestedFilename(),
      lines: readFileSync(await file.path(), "utf8")
        .trim()
        .split(/\r?\n/),
    };
  }

  /** Copies a panel's command, and pastes it as a user would. */
  async function copyCurl(within) {
    await within.getByLabel("Copy as curl").press("Enter");
    await within.getByText("Copied").waitFor({ state: "attached" });
    const field = page.locator(".panel input").first();
    await field.fill("");
    await field.press("Control+V");
    return until(() => field.inputValue(), "the pasted text", 20_000);
  }

  async function run(command, env = {}) {
    const { stdout } = await promisify(execFile)("sh", ["-c", command], {
      env: { PATH: process.env.PATH, ...env },
    });
    return JSON.parse(stdout);
  }

  async function offer(token) {
    await page.getByLabel("Token", { exact: true }).fill(token);
    await page.keyboard.press("Enter");
  }

  test("shows a group's name as text, filters by it, and keeps its state in the URL", async () => {
    const response = await open();
    expect(response.headers()["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'sha256-/);
    await counts(6);
    await button(MARKUP).waitFor();
    expect(await page.locator(".groups li").allTextContents()).toEqual(["/ 4", `${MARKUP} 2`, "missing 1"]);

    await button("24h").click();
    await counts(3);
    await button(MARKUP).press("Enter");
    await counts(2);
    expect(parameters()).toEqual({ sketch: "visitors", range: "24h", "where.page": MARKUP });

    await page.reload();
    await counts(2);
    expect(await page.locator("img").count()).toBe(0);
    await button("missing").click();
    await counts(3);
    await page.goBack();
    await counts(2);

    await button("Custom").click();
    await page.getByLabel("To date").fill(daysAgo(1).slice(0, 10));
    await page.getByLabel("To time").fill(daysAgo(1).slice(11, 16));
    await button("Apply").click();
    await shows("Nothing counted");
    await page.getByRole("group", { name: "Filters" }).getByRole("button").click();
    await counts(4);
    await hasFocus(page.getByRole("group", { name: "Filters" }));
  });

  test("charts in steps of whole windows, which the keyboard can read, and fits a phone", async () => {
    await page.setViewportSize({ width: 360, height: 700 });
    await open("?sketch=odd&range=all");
    await shows("Per 21m");
    await page.getByRole("slider").press("Home");
    await shows(/^4 at .* UTC$/, page.locator(".reading"));
    await shows("1 with no key");
    await shows("1 rejected");
    await shows("1 of 1 shards up");
    await shows("no event has been posted to /v1/sources/quiet/events");
    expect(await pageWidth()).toBe(360);
  });

  test("counts days in the browser's zone across both clock changes, and keeps step and zone in the URL", async () => {
    await moveTo("Europe/Berlin");
    await open("?sketch=hourly");
    await page.getByLabel("Step").selectOption("1d");
    await button("Custom").click();
    await page.getByLabel("From date").fill("2026-03-28");
    await page.getByLabel("To date").fill("2026-03-30");
    await page.keyboard.press("Enter");
    await counts(71);
    await hasFocus(page.getByLabel("To date"));
    const chosen = { sketch: "hourly", from: "2026-03-28", to: "2026-03-30", step: "1d" };
    expect(parameters()).toEqual({ ...chosen, tz: "Europe/Berlin" });
    await shows("Per day, in Europe/Berlin");
    await shows("Mar 28, 2026, 00:00 GMT+1 to Mar 31, 2026, 00:00 GMT+2");
    await reads(["24 on Sat, Mar 28, 2026", "23 on Sun, Mar 29, 2026", "24 on Mon, Mar 30, 2026"]);
    await painted({ times: ["Mar 28", "Mar 29", "Mar 30"] });
    await capture(page, "berlin-days");

    const link = new URL(page.url()).search;
    await moveTo("America/New_York");
    await open(link);
    await counts(71);
    await page.getByLabel("Time zone").selectOption("UTC");
    await counts(72);
    expect(parameters()).toEqual({ ...chosen, tz: "UTC" });

    await open("?sketch=hourly&from=2026-10-24&to=2026-10-26&step=1d&tz=Europe/Berlin");
    await reads(["24 on Sat, Oct 24, 2026", "25 on Sun, Oct 25, 2026", "24 on Mon, Oct 26, 2026"]);
  });

  test("the same date twice is that day, and its axis follows the clocks", async () => {
    await open("?sketch=hourly&from=2026-03-29&to=2026-03-29&tz=Europe/Berlin");
    await counts(23);
    await painted({ times: ["Mar 29", ...range(10).map((n) => `${String(4 + 2 * n).padStart(2, "0")}:00`)] });
    await reads(["00:00 GMT+1", "01:00 GMT+1", "03:00 GMT+2"].map((time) => `1 at Mar 29, 2026, ${time}`));
    await capture(page, "berlin-hours");

    await open("?sketch=hourly&from=2026-03-29T10:00&to=2026-03-29T10:00");
    await shows("This range is empty");
  });

  test("says so if its windows can't form the zone's days, or it knows no such zone", async () => {
    await open("?sketch=daily&from=2026-03-28&to=2026-03-30&tz=Europe/Berlin");
    await shows(
      "These steps are in UTC, since the sketch's 1d windows can't form whole days in Europe/Berlin",
    );
    await shows("Per day, in UTC");
    await capture(page, "unfit-zone");
    await open("?sketch=hourly&range=all&tz=Mars/Olympus");
    await shows("No such time zone");
    await counts(240);
  });

  test("draws no zeros for the future", async () => {
    await open(`?sketch=buyers&from=${daysAgo(1).slice(0, 10)}&to=${daysAgo(-3).slice(0, 10)}&step=1h`);
    await page.getByRole("slider").press("End");
    await shows("partial step", page.locator(".reading"));
    const last = /at (.*) UTC/.exec(await page.locator(".reading").textContent())[1];
    expect(Date.parse(`${last} UTC`)).toBeLessThanOrEqual(Date.now());
    await open(`?sketch=buyers&from=${daysAgo(-2).slice(0, 10)}`);
    await shows("This range is in the future");
    expect(await page.locator(".total").textContent()).not.toContain("exact");
  });

  test("draws a line for each of the top groups", async () => {
    await open("?sketch=buyers&range=6h");
    await page.getByLabel("Lines").selectOption("shop");
    await page.locator(".legend").waitFor();
    await page.getByRole("slider").press("Home");
    await texts(page.locator(".legend li"), ["shop-0 10", "shop-1 9", "shop-2 8", "shop-3 7", "shop-4 6"]);
    expect(new Set(await page.evaluate("painted.strokes")).size).toBe(5);
    expect(parameters()).toEqual({ sketch: "buyers", range: "6h", by: "shop" });
    await capture(page, "lines");
    await panel("Top by shop").getByRole("button", { name: "shop-6" }).click();
    await texts(page.locator(".legend bdi"), ["shop-6"]);
  });

  test("shows more groups, finds any by its value, and says what it searched", async () => {
    await open("?sketch=buyers");
    const [shops, items] = [panel("Top by shop"), panel("Top by item")];
    const values = range(9).map((shop) => `shop-${shop}`);
    await texts(shops.locator("li bdi"), values.slice(0, 7));
    await shops.getByText("Show more").press("Enter");
    await texts(shops.locator("li bdi"), values);
    await hasFocus(shops.getByText("Show fewer"));
    await shops.getByRole("searchbox").fill("P-8");
    await texts(shops.locator("li"), ["shop-8 2"]);
    await shows("Searched all groups in this range for values that contain this text", shops);

    await items.getByRole("searchbox").fill("rar");
    await shows("No match", items);
    await shows(
      "all groups in this range for this exact value, and the 1,000 largest for values that contain it",
      items,
    );
    await items.getByRole("searchbox").fill("rare ");
    await items.getByRole("button", { name: "rare 1" }).click();
    await counts(1);
    expect(parameters()).toEqual({ sketch: "buyers", "where.item": "rare" });
    await shows("Searched all groups in this range that pass the other filters", shops);
    await capture(page, "search");
  });

  test.each([1200, 390])("a first filter moves no row, at %d px", async (width) => {
    await page.setViewportSize({ width, height: 700 });
    await open("?sketch=buyers");
    await counts(10);
    await button("shop-6").waitFor();
    const row = panel("Top by item").getByRole("button", { name: "item-0 " });
    await row.scrollIntoViewIfNeeded();
    await row.evaluate((element) => {
      const tops = (globalThis.tops = new Set());
      // The browser's own scroll anchoring must not be what holds the row.
      const note = () => (
        tops.add(element.getBoundingClientRect().top + globalThis.scrollY),
        globalThis.requestAnimationFrame(note)
      );
      note();
    });
    await row.click();
    await counts(2);
    await texts(panel("Top by shop").locator("li"), ["shop-0 2"]);
    await page.evaluate("new Promise(requestAnimationFrame)");
    expect(await page.evaluate("tops.size")).toBe(1);
  });

  test("downloads every row as CSV, and saves nothing of a stream that is cut", async () => {
    const proxy = await startProxy(server.url);
    others.push({ kill: proxy.close });
    await open("?sketch=hourly&from=2026-03-28&to=2026-03-30&step=1d&tz=Europe/Berlin", proxy.url);
    await counts(71);
    const days = await download(page.locator(".count"));
    expect(days.name).toBe("hourly-per-1d.csv");
    const column = days.lines[0].split(",").indexOf("count");
    expect(days.lines.map((line) => line.split(",")[column])).toEqual(["count", "24", "23", "24"]);

    await open("?sketch=buyers", proxy.url);
    const saved = [];
    page.on("download", (file) => saved.push(file));
    proxy.faults.cutsCsv = true;
    await panel("Top by item").getByLabel("Download CSV").click();
    await shows("The download failed, so nothing was saved");
    await capture(page, "download-cut");
    Object.assign(proxy.faults, { cutsCsv: false, hidesCut: true });
    await panel("Top by item").getByLabel("Download CSV").click();
    await shows("the rows end in the middle of one");
    proxy.faults.hidesCut = false;
    expect((await download(panel("Top by item"))).lines).toHaveLength(1 + 1102);
    expect(saved).toHaveLength(1);
  });

  test("copies a curl command that gives the same answer, or shows it if the browser refuses", async () => {
    await open("?sketch=buyers&from=2026-01-01&step=1mo&tz=Europe/Berlin&where.shop=shop-2&missing=shop");
    await counts(8);
    const command = await copyCurl(page.locator(".count"));
    expect(command).not.toContain("Authorization");
    expect(await run(command)).toMatchObject({ count: 8, from: "2025-12-31T23:00:00.000Z" });

    await open("?sketch=seen&missing=page&key=7&key=f");
    expect(await run(await copyCurl(page.locator(".lookup")))).toMatchObject({ present: [true] });

    await page.evaluate("navigator.clipboard.writeText = () => Promise.reject(new Error()); 0");
    await button("Copy as curl").click();
    await hasFocus(page.getByLabel("The browser would not copy"));
    expect(await page.locator(":focus").inputValue()).toMatch(/^curl 'http/);
    await capture(page, "copy-refused");
  });

  test("points out a stray space in a key, and offers to trim it", async () => {
    await open("?sketch=lately");
    await capture(page, "lookup-empty");
    await page.getByLabel("user").fill("a ");
    await page.keyboard.press("Enter");
    await shows("The value of user ends with a space");
    await shows("This holds only for the text as it was typed");
    await hasFocus(page.getByLabel("user"));
    await capture(page, "lookup-space");
    await button("Trim and try again").press("Enter");
    await shows("Probably seen");
    await hasFocus(page.getByLabel("user"));

    await open("?sketch=seen&key=7&key=a&where.page=%E2%80%8B/");
    await shows("The value of page begins with an invisible character");
  });

  test("a 403 is a refusal, from sketchd or from a proxy", async () => {
    const proxy = await startProxy(server.url);
    others.push({ kill: proxy.close });
    proxy.faults.forbids = true;
    await open("", proxy.url);
    await shows("Access was refused a proxy in front of sketchd");
    tab.requests.length = 0;

    await open("", server.url.replace("127.0.0.1", PLAIN_HOST));
    await shows("Access was refused the Host header must be localhost");
    await shows("Access refused", page.locator("header"));
    expect(await page.getByText(/No connection|Trying again/).count()).toBe(0);
    await capture(page, "forbidden");
  });

  test("looks up a composite key in a group", async () => {
    await open();
    await page.getByLabel("Sketch", { exact: true }).selectOption("seen");
    await page.getByLabel("shop").fill("7");
    await page.getByLabel("user", { exact: true }).fill("f");
    await page.getByLabel("in page").fill("/");
    await button("Look up").click();
    await shows("Not seen");
    await page.getByLabel("page is missing").check();
    await button("Look up").click();
    await shows("Probably seen");
    await capture(page, "lookup");
    expect(new URL(page.url()).search).toBe("?sketch=seen&missing=page&key=7&key=f");
  });

  test("updates live, one request at a time, and not while hidden", async () => {
    await page.clock.install();
    // Requests are counted in the page, since Playwright may see one only after the fake clock has run.
    await page.addInitScript(`{
      const real = fetch;
      Object.assign(globalThis, { asked: 0, pending: 0 });
      globalThis.fetch = async (url, options) => {
        asked += url.includes("/count");
        pending++;
        const response = await real(url, options);
        await response.clone().text();
        pending--;
        return response;
      };
    }`);
    await open("?sketch=members&key=3");
    await counts(2);
    await shows("Not seen");
    await apiAt(server.url).post("logins", [{ id: 3 }]);
    await counts(3);
    await shows(/^Seen$/);

    await setHidden(page, true);
    await until(() => page.evaluate("pending === 0"), "the last answers");
    await page.evaluate("asked = 0");
    await apiAt(server.url).post("logins", [{ id: 4 }]);
    await page.clock.runFor(60_000);
    expect(await page.evaluate("asked")).toBe(0);

    const held = [];
    await page.route("**/count*", (route) => held.push(route));
    await setHidden(page, false);
    await page.clock.runFor(15_000);
    expect(await page.evaluate("asked")).toBe(1);
    await shows("Out of date", page.locator(".count"));
    await (await until(() => held[0], "the request")).continue();
    await counts(4);
  });

  test("explains why there is no answer", async () => {
    await open("?sketch=visitors&where.city=Oslo");
    await shows('not grouped by "city"', page.getByRole("alert"));
    await capture(page, "bad-question");
    await open("?sketch=nope");
    await shows("No such sketch");
    await open("?sketch=idle");
    await shows("Nothing counted");
    await capture(page, "nothing");
  });

  test("says beside the figure, on the chart and in a lookup that a range has expired", async () => {
    await open(`?sketch=visitors&from=${daysAgo(40)}`);
    await counts(6);
    await shows("incomplete, partly expired", page.locator(".total"));
    await shows("they have expired", page.locator(".count"));
    await shows("expired", page.locator("figure"));
    await painted({ shades: 1 });
    await shows("incomplete", page.locator(".groups"));
    await capture(page, "cut");
    expect((await download(page.locator(".groups"))).name).toBe("visitors-by-page-incomplete.csv");

    const expired = `from=${daysAgo(40)}&to=${daysAgo(35)}`;
    await open(`?sketch=visitors&${expired}`);
    await shows("This range has expired");
    expect(await page.locator(".total p").first().textContent()).toMatch(/^–\s+expired\s*$/);
    await capture(page, "expired");

    await open(`?sketch=lately&key=a&${expired}`);
    await shows("This range has expired, so the sketch can't tell");
    await open(`?sketch=lately&key=z&from=${daysAgo(40)}`);
    await shows("It may be among the missing events");
    await open("?sketch=lately&key=z");
    await shows("This is certain for what is kept, which is the last 30d");
  });

  test("says beside the figure, on the chart and in a lookup that a range was widened", async () => {
    await open("?sketch=hourly&from=2026-03-28T10:40&to=2026-03-28T14:10&key=492970");
    await counts(5);
    await shows("widened to whole 1h windows", page.locator(".total"));
    await shows("Mar 28, 2026, 10:00 to Mar 28, 2026, 15:00 UTC", page.locator(".total"));
    await shows("added by whole windows", page.locator("figure"));
    await painted({ shades: 2 });
    await shows("It may have come just outside the range", page.locator(".lookup"));
    await capture(page, "widened");

    await open("?sketch=hourly&from=2026-03-28T10:00&to=2026-03-28T15:00");
    await counts(5);
    expect(await page.getByText("widened").count()).toBe(0);
  });

  // These states take long to bring about, so the test alters real answers on their way to the page.
  test("reports lag, deleted offsets, a silent peer, a stuck output and the gaps of Redis keys", async () => {
    const asOf = new Date(Date.now() - 3 * HOUR_MS - 60_000).toISOString();
    const gap = { offsets: 1200, noticedAt: asOf };
    const gaps = [{ from: null, to: asOf, cause: "deleted", region: "us" }];
    const alter = (path, changes) =>
      page.route(path, async (route) => {
        const json = await (await fetch(route.request().url())).json();
        await route.fulfill({ json: { ...json, ...changes } });
      });
    await alter("**/members/count?*", { asOf, gap, gaps, complete: false, peers: { us: null } });
    const { sketches } = await apiAt(server.url).status();
    await alter("**/status", {
      sketches: { members: { ...sketches.members, gaps } },
      redisKeys: { gaps },
      outputs: {
        daily: { topic: "daily-users", owner: null, sentUntil: asOf, problem: "no process runs it" },
      },
      peers: { us: { asOf: null, problems: ["no replicator has copied from it yet"] } },
    });

    await open("?sketch=members&key=1");
    for (const text of [
      "(3 h ago) may be left out",
      "Behind region us",
      "in region us: Kafka deleted them",
      "Kafka deleted 1,200 offsets",
    ]) {
      await shows(text, page.locator(".count"));
    }
    await shows("Region us no replicator");
    await shows("Sketch members lacks events Before");
    await shows("Keys of Redis clients lack writes");
    await shows("Output daily no process runs it");
    await shows("daily-users", page.getByRole("row"));
    await capture(page, "behind");
  });

  describe("with tokens", () => {
    let guarded;
    const source = (name, more) => ({ source: name, type: "hll", key: "user", ...more });
    const options = {
      config: {
        auth,
        sources: { good: {}, keyless: {} },
        sketches: {
          pages: source("good", { by: ["page"] }),
          [LONG_NAME]: source("good", { type: "bitmap", key: "id", by: [LONG_FIELD], window: "1h" }),
          few: source("keyless"),
          misspelt: source("keyless", { key: "id", by: ["page", "contry"] }),
          filter: source("keyless", { type: "bloom", key: "id", by: ["contry"] }),
        },
      },
    };

    async function post(source, events) {
      const response = await fetch(`${guarded.url}/v1/sources/${source}/events`, {
        method: "POST",
        headers: { authorization: `Bearer ${auth.writeToken}`, "content-type": "application/json" },
        body: JSON.stringify(events),
      });
      expect(response.status).toBe(200);
    }

    beforeAll(async () => {
      options.dataDir = tempDir();
      others.push((guarded = await startSketchd("serve", options)));
      const properties = { subscription: { current_plan: { marketing_display_name: LONG_VALUE } } };
      await post(
        "good",
        [SHELL_TEXT, SHELL_TEXT, "/"].map((page, id) => ({ page, id, user: id, properties })),
      );
      await post(
        "keyless",
        range(1000).map((id) => ({ id, page: "/", country: "DE", user: id ? undefined : "a" })),
      );
    });

    test("on plain HTTP, copies a command that names the token's variable and quotes any value", async () => {
      await open(
        `?${new URLSearchParams({ sketch: "pages", "where.page": SHELL_TEXT })}`,
        guarded.url.replace("127.0.0.1", PLAIN_HOST),
      );
      await offer(auth.readToken);
      await counts(2);
      expect(await page.evaluate("navigator.clipboard")).toBeUndefined();
      const command = await copyCurl(page.locator(".count"));
      expect(command).not.toContain(auth.readToken);
      const answer = await run(command.replace(PLAIN_HOST, "127.0.0.1"), { SKETCHD_TOKEN: auth.readToken });
      expect(Math.round(answer.count)).toBe(2);
      expect((await download(page.locator(".count"))).lines).toHaveLength(2);
    });

    test("long names fit a phone", async () => {
      await page.setViewportSize(PHONE);
      const search = {
        sketch: LONG_NAME,
        from: "2026-01-01",
        by: LONG_FIELD,
        [`where.${LONG_FIELD}`]: LONG_VALUE,
        key: "1",
      };
      await open(`?${new URLSearchParams(search)}`, guarded.url);
      await offer(auth.readToken);
      await counts(3);
      await page.locator(".groups li").waitFor();
      await shows(/^Seen$/);
      await capture(page, "long-names");
      expect(await pageWidth()).toBe(PHONE.width);
    });

    test("warns, as status does, of events that mostly lack the key and of a misspelt by field", async () => {
      const warnings = {
        few: "most events are not counted by their key (user): 999 of 1,000 events lacked it",
        misspelt: 'no event has had its by field "contry"',
        filter: 'no event has had its by field "contry"',
      };
      await open("?sketch=misspelt", guarded.url);
      await offer(auth.readToken);
      await button("3 warnings").press("Enter");
      await hasFocus(panel("Pipeline"));
      const { stdout } = await runSketchd(["status", "--url", guarded.url], {
        SKETCHD_TOKEN: auth.readToken,
      });
      for (const [name, warning] of Object.entries(warnings)) {
        await shows(`Sketch ${name} ${warning}`);
        expect(stdout).toContain(`! sketch ${name}: ${warning}`);
      }
      await capture(page, "warnings");
    });

    test("asks for a token, keeps it out of URLs, and shows no count while the server is down", async () => {
      await open("?sketch=pages", guarded.url);
      await offer("wrong");
      await shows("That token was refused");
      await hasFocus(page.getByLabel("Token", { exact: true }));
      await capture(page, "sign-in");
      await offer(auth.readToken);
      await counts(3);
      await hasFocus(page.getByLabel("Sketch", { exact: true }));
      await page.reload();
      await counts(3);
      expect([page.url(), ...tab.requests].join()).not.toContain(auth.readToken);

      await guarded.stop();
      await shows("sketchd can't be reached", page.locator(".count"));
      await shows("No connection");
      expect(await page.locator(".total").count()).toBe(0);
      await capture(page, "unreachable");
      others.push(await startSketchd("serve", { ...options, args: ["--port", new URL(guarded.url).port] }));
      await counts(3);

      // The warnings outlast a restart, and end with their causes.
      await button("3 warnings").waitFor();
      await post(
        "keyless",
        range(1000).map((id) => ({ id, user: id, contry: id ? undefined : "DE" })),
      );
      await shows("Live and healthy");

      await button("Forget token").click();
      await shows("This server needs a token");
      expect(await page.evaluate("sessionStorage.length")).toBe(0);
    });
  });

  // Each test goes on from the state that the one before has left.
  describeWith(["kafka"], "on Kafka", () => {
    const scope = createScope();
    let eu, query, merger, us;
    const week = () => open(`?sketch=ids&from=${daysAgo(7).slice(0, 10)}&step=1d&key=5000`, query.url);

    beforeAll(async () => {
      const topics = await scope.connect();
      const region = async (name) => ({
        region: name,
        kafka: { ...sharedKafka(), prefix: uniqueName(name), shards: 1 },
        sources: { clicks: { topic: await topics.create(1) } },
        sketches: { ids: { source: "clicks", type: "bitmap", key: "id", window: "1h" } },
      });
      const send = ({ sources }, ids, timeOf) =>
        topics.send(
          sources.clicks.topic,
          ids.map((id) => ({ value: `{"id":${id}}`, timestamp: `${timeOf(id)}` })),
        );
      const peer = await region("us");
      eu = { ...(await region("eu")), peers: { us: { ...sharedKafka(), prefix: peer.kafka.prefix } } };
      peer.peers = { eu: { ...sharedKafka(), prefix: eu.kafka.prefix } };
      await send(peer, [1000, 1001], Date.now);
      // An id an hour for six days, of which Kafka has deleted the first two.
      await send(eu, range(144), (id) => Date.now() - (144 - id) * HOUR_MS);
      await topics.admin.deleteTopicRecords({
        topic: eu.sources.clicks.topic,
        partitions: [{ partition: 0, offset: "48" }],
      });
      [us, merger] = await Promise.all([
        scope.start("serve", { config: peer }),
        scope.start("merger", { config: eu }),
      ]);
      [query] = await Promise.all(["query", "replicator"].map((role) => scope.start(role, { config: eu })));
    });
    afterAll(scope.close);

    test("a sketch that is catching up has no count, until it has caught up", async () => {
      await week();
      await shows("Still catching up", page.locator(".count"));
      await shows("Still catching up", page.locator(".lookup"));
      await shows("Sketch ids is still catching up with its topic");
      expect(await page.locator(".total").count()).toBe(0);
      await capture(page, "kafka-catching-up");
      await scope.start("worker", { config: eu });
      await counts(98);
    });

    test("a gap is marked beside the figure, on the chart, in a lookup and in the pipeline", async () => {
      await week();
      await counts(98);
      await shows("incomplete", page.locator(".total"));
      await shows("Kafka had deleted them before the sketch first read its topic", page.locator(".count"));
      await shows("events are missing", page.locator("figure"));
      await painted({ shades: 1 });
      await shows("It may be among the missing events");
      await shows("Sketch ids lacks events");
      await capture(page, "kafka-gap");
    });

    test("a late peer is named, and makes no lookup certain", async () => {
      await open("?sketch=ids&range=24h&key=5000", query.url);
      await shows("This is certain");
      await us.kill();
      await shows("Region us it is unreachable or far behind");
      await shows("Behind region us", page.locator(".count"));
      await shows("behind", page.locator(".total"));
      expect(await page.locator(".total").textContent()).not.toContain("exact");
      await shows("It may be among the events that have yet to arrive");
      await capture(page, "kafka-late-peer");
    });

    test("a shard that is down takes the count away", async () => {
      await week();
      await counts(98);
      await merger.stop();
      await shows("Part of the data is out of reach", page.locator(".count"));
      await shows("1 of 1 shards down");
      expect(await page.locator(".total").count()).toBe(0);
      await capture(page, "kafka-shard-down");
    });
  });
});
