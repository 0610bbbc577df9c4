import { exec } from "node:child_process";
import { promisify } from "node:util";
import { freePort, until } from "../support/index.ts";
import { runSketchd, startSketchd } from "../support/sketchd.ts";

const config = {
  sources: { clicks: { time: "ts" } },
  sketches: {
    visitors: { source: "clicks", type: "hll", key: "user", by: ["page", "country"], window: "1h" },
    seen: { source: "clicks", type: "bloom", key: "user", by: ["page"] },
    pairs: { source: "clicks", type: "bloom", key: ["page", "user"] },
    misspelt: { source: "clicks", type: "hll", key: "usr" },
  },
};

const clicks = `
{"ts": "2024-03-11T03:30:00Z", "user": "ada", "page": "/a=b", "country": "GB"}
{"ts": "2024-03-11T04:30:00Z", "user": "bob", "page": "/a=b", "country": "US"}
{"ts": "2024-03-11T04:30:00Z", "user": 9007199254740993, "page": "/a=b"}
{"ts": "2024-03-11T04:30:00Z", "user": "eve", "page": "\\u001b[2J\\u009b\\n", "country": "US"}
not JSON
`;

/** The cells of the tables in some output. */
const cellsOf = (output) =>
  output
    .split("\n")
    .filter((line) => line.startsWith("│"))
    .map((line) => line.split(/ *│ */).slice(1, -1));

describe("against a server", () => {
  let server;

  async function sketchd(...args) {
    const { code, stdout, stderr } = await runSketchd([...args, "--url", server.url]);
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    return stdout;
  }

  beforeAll(async () => {
    server = await startSketchd("serve", { config });
    const headers = { "content-type": "application/x-ndjson" };
    await fetch(`${server.url}/v1/sources/clicks/events`, { method: "POST", headers, body: clicks });
  });
  afterAll(() => server?.stop());

  test.concurrent("count streams the rows that --min keeps", async () => {
    const flags = ["count", "visitors", "--by", "country", "--min", "2", "--format"];
    expect(await sketchd(...flags, "csv")).toBe('country,count,lower,upper\n"US",2,2,2\n');
    expect(JSON.parse(await sketchd(...flags, "ndjson"))).toMatchObject({
      group: { country: "US" },
      count: 2,
    });
  });

  test("count prints a table with steps in the zone's local time, and the total", async () => {
    const output = await sketchd(
      "count",
      "visitors",
      "--where",
      "page=/a=b",
      "--step",
      "1d",
      "--tz",
      "America/New_York",
    );
    expect(cellsOf(output).map((row) => row.slice(0, 2))).toEqual([
      ["start (America/New_York)", "count"],
      ["2024-03-10 00:00:00", "1"],
      ["2024-03-11 00:00:00", "2"],
    ]);
    expect(output).toContain("3 distinct in all");
  });

  test("count --json prints the answer to all its flags", async () => {
    const flags =
      "--from 2024-03-11T04:00Z --to -1d --where country=GB --missing country --by page --by country";
    const more = "--top 1 --step 1mo --rolling 40d --max-lag 1m --max-peer-lag any --partial --json";
    const answer = JSON.parse(await sketchd("count", "visitors", ...`${flags} ${more}`.split(" ")));
    expect(answer).toMatchObject({ count: 1, from: "2024-03-11T04:00:00.000Z" });
    expect(answer.rows.slice(0, 3)).toMatchObject(
      [1, 0, 0].map((count) => ({ group: { page: "/a=b", country: "GB" }, count })),
    );
  });

  test("control characters in a group are escaped", async () => {
    const output = await sketchd("count", "visitors", "--by", "page", "--by", "country");
    expect(cellsOf(output).map((row) => row.slice(0, 2))).toEqual(
      expect.arrayContaining([
        ["\\u001b[2J\\u009b\\u000a", "US"],
        ["/a=b", "(missing)"],
      ]),
    );
    const json = await sketchd("count", "visitors", "--by", "page", "--json");
    expect(json.trimEnd()).not.toMatch(/\p{Cc}/u);
    expect(JSON.parse(json).rows[1].group.page).toBe("\u001b[2J\u009b\n");
  });

  test("contains answers for each key", async () => {
    expect(cellsOf(await sketchd("contains", "seen", "ada", "eve", "--where", "page=/a=b"))).toEqual([
      ["key", "seen"],
      ["ada", "yes"],
      ["eve", "no"],
    ]);
    const keys = ['["/a=b",9007199254740993]', '["/a=b",9007199254740992]'];
    expect(JSON.parse(await sketchd("contains", "pairs", ...keys, "--json")).present).toEqual([true, false]);
  });

  test("status accounts for the events, and points at a key that never matches", async () => {
    const output = await sketchd("status");
    expect(cellsOf(output)).toContainEqual(["clicks", "-", "-", "1", "0"]);
    expect(cellsOf(output)).toContainEqual(["visitors", expect.any(String), "0", "4", "0", "0", "0", "0"]);
    expect(output).toContain("! sketch misspelt: no event has had its key (usr)");
  });

  test.each([
    [["count", "visits"], 'there is no sketch "visits"'],
    [["count", "visitors", "--where", "page"], "FIELD=VALUE"],
    [["contains", "pairs", "ada"], "write a JSON array"],
  ])("%j fails with its reason", async (args, reason) => {
    const { code, stdout, stderr } = await runSketchd([...args, "--url", server.url]);
    expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
    expect(stderr).toContain(reason);
    expect(stderr).not.toContain("    at ");
  });
});

test("with no server there is one line that says so", async () => {
  const url = `http://127.0.0.1:${await freePort()}`;
  const { code, stderr } = await runSketchd(["status", "--url", url]);
  expect(code).toBe(1);
  expect(stderr.trimEnd().split("\n")).toEqual([expect.stringContaining(`cannot reach sketchd at ${url}`)]);
});

test("the demo's commands work as printed, and its traffic continues", async () => {
  const demo = await startSketchd("demo", {});
  try {
    await until(() => demo.printed.some((line) => line.includes("sketchd status")), "the demo's tour");
    const outputs = [];
    for (const command of demo.printed.filter((line) => /^ +(npx|curl) /.test(line))) {
      expect(command).toContain(demo.url);
      outputs.push((await promisify(exec)(command)).stdout);
    }
    expect(cellsOf(outputs[0])).toHaveLength(6);
    expect(cellsOf(outputs[3]).map(([, seen]) => seen)).toEqual(["seen", "yes", "no"]);
    expect(JSON.parse(outputs[5]).present).toEqual([true]);

    const added = async () => (await (await fetch(`${demo.url}/v1/status`)).json()).sketches.visitors.added;
    const before = await added();
    await until(async () => (await added()) > before, "more clicks");
  } finally {
    await demo.stop();
  }
});
