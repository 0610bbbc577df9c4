import { apiAt, describeWith, startSketchd, tempDir, until } from "../support/index.ts";
import { launchChromium, openTab, setHidden } from "./browser.ts";

const MARKUP = "<img src=x onerror=alert(1)>";
const HOUR_MS = 3_600_000;

const config = {
  sources: { clicks: { time: "ts" }, logins: {}, quiet: {} },
  sketches: {
    visitors: { source: "clicks", type: "hll", key: "user", by: ["page"], window: "1h", retain: "30d" },
    odd: { source: "clicks", type: "hll", key: "user", window: "7m" },
    seen: { source: "clicks", type: "bloom", key: ["shop", "user"], by: ["page"] },
    lately: { source: "clicks", type: "bloom", key: "user", window: "1d", retain: "30d", capacity: 100 },
    members: { source: "logins", type: "bitmap", key: "id" },
    idle: { source: "quiet", type: "hll", key: "user" },
  },
};

function clicks(page, users, hoursAgo) {
  return users.map((user) => ({ ts: Date.now() - hoursAgo * HOUR_MS, shop: 7, page, user }));
}

describeWith(["chromium"], "the console", () => {
  let browser, server, tab, page, origin;
  const others = [];

  beforeAll(async () => {
    [browser, server] = await Promise.all([launchChromium(), startSketchd("serve", { config })]);
    await apiAt(server.url).post("clicks", [
      ...clicks("/", ["a", "b", "c", "d"], 50),
      ...clicks(MARKUP, ["a", "e"], 3),
      ...clicks(null, ["f", null], 3),
      { user: "timeless" },
    ]);
    await apiAt(server.url).post("logins", [{ id: 1 }, { id: 2 }]);
  });
  afterAll(() => Promise.all([browser?.close(), ...[server, ...others].map((each) => each?.kill())]));

  beforeEach(async () => {
    tab = await openTab(browser);
    page = tab.page;
  });
  afterEach(async () => {
    await page.close();
    expect(tab.faults).toEqual([]);
    expect(new Set(tab.requests.map((url) => new URL(url).origin))).toEqual(new Set([origin]));
  });

  const open = (search = "", url = server.url) => page.goto(`${(origin = url)}/${search}`);
  const button = (name) => page.getByRole("button", { name });
  const shows = (text, within = page) => within.getByText(text).first().waitFor();
  const counts = (count) => page.locator(`.total data[value="${count}"]`).waitFor();
  const parameters = () => Object.fromEntries(new URL(page.url()).searchParams);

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
    await page.getByLabel("to (UTC)").fill(new Date(Date.now() - 24 * HOUR_MS).toISOString().slice(0, 16));
    await button("Apply").click();
    await shows("Nothing counted");
    await page.getByRole("group", { name: "Filters" }).getByRole("button").click();
    await counts(4);
  });

  test("charts in steps of whole windows, which the keyboard can read, and fits a phone", async () => {
    await page.setViewportSize({ width: 360, height: 700 });
    await open("?sketch=odd&range=all");
    await shows("Per 21m");
    await page.getByRole("slider").press("Home");
    await shows(/^4 at .* \(95% interval 4 to 4\)$/, page.locator(".reading"));
    await shows("1 with no key");
    await shows("1 rejected");
    await shows("1 of 1 shards up");
    await shows("no event has been posted to /v1/sources/quiet/events");
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(360);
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
    await open("?sketch=nope");
    await shows("No such sketch");
    await open("?sketch=idle");
    await shows("Nothing counted");
  });

  test("says beside the figure, on the chart and in a lookup that a range has expired", async () => {
    const daysAgo = (days) => new Date(Date.now() - days * 24 * HOUR_MS).toISOString();
    await open(`?sketch=visitors&from=${daysAgo(40)}`);
    await counts(6);
    await shows("incomplete", page.locator(".total"));
    await shows("they have expired", page.locator(".count"));
    await shows("events are missing", page.locator("figure"));
    await shows("incomplete", page.locator(".groups"));

    await open(`?sketch=lately&key=a&from=${daysAgo(40)}&to=${daysAgo(35)}`);
    await shows("It may be among the missing events");
    expect(await page.getByText("This is certain").count()).toBe(0);
  });

  // These states need Kafka, so the test alters real answers on their way to the page.
  test("reports catching up, lag, gaps, peers and a shard that is down", async () => {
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
      peers: { us: { asOf: null, problems: ["no replicator has copied from it yet"] } },
      shards: [{ shard: 0, owner: null, error: "shard 0 has no owner" }],
    });
    const json = { code: "catching_up", detail: "500 offsets to go" };
    await page.route("**/contains?*", (route) => route.fulfill({ status: 503, json }));

    await open("?sketch=members&key=1");
    for (const text of [
      "(3 h ago) may be left out",
      "Behind region us",
      "in region us: Kafka deleted them",
      "Kafka deleted 1,200 offsets",
    ]) {
      await shows(text, page.locator(".count"));
    }
    await shows("Still catching up 500 offsets to go", page.locator(".lookup"));
    await shows("1 of 1 shards down shard 0 has no owner");
    await shows("Region us no replicator");
    await shows("Sketch members lacks events Before");
    await shows("Keys of Redis clients lack writes");
  });

  test("asks for a token, keeps it out of URLs, and shows no count while the server is down", async () => {
    const auth = {
      readToken: "read-0123456789abcdef0123456789abcdef",
      writeToken: "write-0123456789abcdef0123456789abcdef",
    };
    const options = { config: { ...config, auth }, dataDir: tempDir() };
    const guarded = await startSketchd("serve", options);
    others.push(guarded);
    await open("?sketch=members", guarded.url);
    async function offer(token) {
      await page.getByLabel("Token", { exact: true }).fill(token);
      await page.keyboard.press("Enter");
    }
    await offer("wrong");
    await shows("That token was refused");
    await offer(auth.readToken);
    await counts(0);
    await page.reload();
    await counts(0);
    expect([page.url(), ...tab.requests].join()).not.toContain(auth.readToken);

    await guarded.kill();
    await shows("sketchd can't be reached", page.locator(".count"));
    await shows("No connection");
    expect(await page.locator(".total").count()).toBe(0);
    others.push(await startSketchd("serve", { ...options, args: ["--port", new URL(guarded.url).port] }));
    await counts(0);

    await button("Forget token").click();
    await shows("This server needs a token");
    expect(await page.evaluate("sessionStorage.length")).toBe(0);
  });
});
