import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { apiAt, runSketchd, type Sketchd, startSketchd, tempDir } from "../support/index.ts";

const EVENTS = [
  { user: "ada", page: { path: "/a,b" }, ts: "2024-03-11T03:30:00Z" },
  { user: "zoë", page: { path: "/a,b" }, ts: "2024-03-11T04:30:00Z" },
  { user: "ada", page: { path: null }, ts: "2024-03-13T04:30:00Z" },
  { user: null, page: { path: "/" }, ts: "2024-03-13T04:30:00Z" },
];
const rowsOf = (separator: string) =>
  [
    ["user", "page.path", "ts"],
    ...EVENTS.map(({ user, page, ts }) => [user, page.path && `"${page.path}"`, ts]),
  ].map((row) => row.join(separator));
const BODIES = {
  "application/x-ndjson": EVENTS.map((event) => JSON.stringify(event)).join("\n"),
  "application/json": JSON.stringify(EVENTS, null, 2),
  "text/csv": rowsOf(",").join("\n"),
  "text/tab-separated-values": rowsOf("\t").join("\n"),
};
const FROM_EXCEL = `\ufeffClicks, March;;\r\n;;\r\nUSER;Page.Path;TS\r\nada;/a,b;10.03.2024 23:30\r\nzoë;/a,b;11 Mar 2024 12:30 AM\r\n\r\nada;;3/13/2024 00:30\r\n;/;2024/03/13 00:30\r\n;;\r\n`;

const RECORDS = JSON.stringify({ records: [{ ip: "a" }, { ip: "b" }] }, null, 2);
const HITS = JSON.stringify({ hits: { hits: [{ _source: { user: "a" } }] } });

function fileOf(content: string | Buffer, name = "events"): string {
  const file = join(tempDir(), name);
  writeFileSync(file, content);
  return file;
}

describe("scan", () => {
  const BY_DAY = ["--key", "user", "--time", "ts", "--step", "1d", "--tz", "America/New_York", "--json"];

  test.concurrent.each([
    ["gzipped NDJSON", gzipSync(BODIES["application/x-ndjson"])],
    ["a JSON array", BODIES["application/json"]],
    ["TSV", BODIES["text/tab-separated-values"]],
    ["a table as Excel and people save it", FROM_EXCEL],
  ])("%s gives the days of a zone, and leaves nothing behind", async (_name, content) => {
    const TMPDIR = tempDir();
    const { code, stdout, stderr } = await runSketchd(["scan", fileOf(content), ...BY_DAY], { TMPDIR });
    expect([code, stderr]).toEqual([0, "4 events accepted, 0 rejected; 1 missingKey\n"]);
    expect(JSON.parse(stdout).rows.map(({ start, count }) => `${start.slice(5, 13)} ${count}`)).toEqual([
      "03-10T05 1",
      "03-11T04 1",
      "03-12T04 0",
      "03-13T04 1",
    ]);
    expect(readdirSync(TMPDIR)).toEqual([]);
  });

  test.concurrent("--format prints only the rows, and --min filters them", async () => {
    const flags = [
      "scan",
      fileOf(BODIES["text/csv"]),
      "--key",
      "user",
      "--by",
      "page.path",
      "--format",
      "csv",
    ];
    const header = "page.path,count,lower,upper\n";
    expect(await runSketchd(flags)).toMatchObject({ code: 0, stdout: `${header}"/a,b",2,2,2\n,1,1,1\n` });
    expect(await runSketchd([...flags, "--min", "2"])).toMatchObject({
      code: 0,
      stdout: `${header}"/a,b",2,2,2\n`,
    });
  });

  test.concurrent("a time with no offset is in the zone, and any other stays as it is", async () => {
    const local = ["2026-03-01", "2026-03-01 00:30", "1 Mar 2026"];
    const absolute = ["2026-03-01T00:00Z", "1 Mar 2026 00:00 UTC", "2026-03-01T01:00+01:00", "1772323200"];
    const rows = [...local, ...absolute].map((ts, user) => `${user},${ts}`);
    const { code, stdout } = await runSketchd(["scan", fileOf(["user,ts", ...rows].join("\n")), ...BY_DAY]);
    expect(code).toBe(0);
    expect(JSON.parse(stdout).rows).toMatchObject([
      { start: "2026-02-28T05:00:00.000Z", count: absolute.length },
      { start: "2026-03-01T05:00:00.000Z", count: local.length },
    ]);
  });

  test.concurrent("a rejected row is named, the others count, and it exits with 1", async () => {
    const file = fileOf("user,ts\nada,01/03/2024\nbob,2024-03-01\n", "a.csv");
    const { code, stdout, stderr } = await runSketchd(["scan", file, ...BY_DAY]);
    expect([code, JSON.parse(stdout).count]).toEqual([1, 1]);
    expect(stderr).toMatch(
      /a\.csv, line 2: the time field "ts" is ambiguous.*\n1 event accepted, 1 rejected/,
    );
  });

  test.concurrent.each([
    ["on one line", JSON.stringify({ records: [{ ip: "a" }, { ip: "b", pad: "x".repeat(300_000) }] })],
    ["indented", RECORDS],
  ])("the events in an object %s need --each", async (_name, content) => {
    const scan = ["scan", fileOf(content), "--key", "ip", "--json"];
    const [without, found] = await Promise.all([
      runSketchd(scan),
      runSketchd([...scan, "--each", "records"]),
    ]);
    expect([without.code, without.stderr]).toEqual([
      1,
      expect.stringContaining('"records", name it with --each'),
    ]);
    expect([found.code, JSON.parse(found.stdout).count]).toEqual([0, 2]);
  });

  test.concurrent("--time-format decides between the readings of a date", async () => {
    const file = fileOf("user,ts\na,03/01/2026\nb,03/02/2026\n");
    const { code, stdout } = await runSketchd(["scan", file, ...BY_DAY, "--time-format", "mdy"]);
    const days = JSON.parse(stdout).rows.map(({ start }) => start.slice(0, 13));
    expect([code, days]).toEqual([0, ["2026-03-01T05", "2026-03-02T05"]]);
  });

  test.concurrent("plain lines that end in CR alone are not taken for one key", async () => {
    const { code, stderr } = await runSketchd(["scan", fileOf("a\rb\r"), "--key", "$value"]);
    expect([code, stderr]).toEqual([1, expect.stringContaining("lines end in CR alone")]);
  });

  test.concurrent.each([
    ['{"user":"a","country":"DE"}', ["--where", "Country=DE"], 'no row has a value for "Country"'],
    ['{"user":{"0":"a","1":"b"}}', [], 'orient="records"'],
    [HITS, [], '"hits.hits", name it with --each, and write the field as "_source.user"'],
    ["user,ts\na,26-03-01", ["--time", "ts"], /set --time-format to .* first needs four digits/],
    ["user,ts\na,1", ["--time", "ts", "--time-format", "iso"], /^sketchd: --time-format/],
    [
      "user,ts\na,1970-01-01\nb,2026-01-01",
      ["--time", "ts", "--step", "1d"],
      /at 1970-01-01.*lengthen --step/,
    ],
  ])("%j with %j fails, and says why", async (content, flags, problem) => {
    const { code, stderr } = await runSketchd(["scan", fileOf(content), "--key", "user", ...flags]);
    expect([code, stderr]).toEqual([1, expect.stringMatching(problem)]);
  });

  test.concurrent("an object for --each may span lines after a long first one, up to 16 MiB", async () => {
    const scan = (bytes) => {
      const file = fileOf(`{"records":[{"ip":"a","pad":"${"x".repeat(bytes)}"},\n{"ip":"b"}]}`);
      return runSketchd(["scan", file, "--key", "ip", "--each", "records", "--json"]);
    };
    const [long, large] = await Promise.all([scan(2000), scan(2 ** 24)]);
    expect([long.code, JSON.parse(long.stdout).count]).toEqual([0, 2]);
    expect([large.code, large.stderr]).toEqual([
      1,
      expect.stringMatching(/larger than 16 MiB.*jq -c '{records: .records\[\]}'/),
    ]);
  });

  test.concurrent("concatenated objects are events", async () => {
    const file = fileOf('{"user":"a"}{"user":"b"}{"user":"c"}');
    const { code, stdout } = await runSketchd(["scan", file, "--key", "user", "--json"]);
    expect([code, JSON.parse(stdout).count]).toEqual([0, 3]);
  });

  test.concurrent.each([
    ["application/x-ndjson", ["--key", "usr"]],
    ["application/x-ndjson", ["--key", "user", "--by", "usr"]],
    ["application/x-ndjson", ["--key", "user", "--where", "usr=ada"]],
    ["text/csv", ["--key", "usr"]],
    ["text/csv", ["--key", "user", "--time", "usr"]],
  ])("in %s, %j lists the fields that there are", async (type, flags) => {
    const { code, stdout, stderr } = await runSketchd(["scan", fileOf(BODIES[type]), ...flags]);
    expect([code, stdout]).toEqual([1, ""]);
    expect(stderr).toMatch(/^sketchd: .*"usr"; the fields found are "user", "page.path", "ts"\n$/);
  });
});

describe("into a server", () => {
  const NAMES = ["0", "1", "2", "3", "files", "table"];
  let server: Sketchd;
  beforeAll(async () => {
    const sketch = (source) => [source, { source, type: "hll", key: "user", by: "page.path", window: "1h" }];
    const sources = Object.fromEntries(NAMES.map((name) => [name, { time: "ts" }]));
    server = await startSketchd("serve", {
      config: { sources, sketches: Object.fromEntries(NAMES.map(sketch)) },
    });
  });
  afterAll(() => server.kill());

  const post = (source: string, type: string, body: string) =>
    fetch(`${server.url}/v1/sources/${source}/events`, {
      method: "POST",
      headers: { "content-type": type },
      body,
    });

  test.each(Object.keys(BODIES).map((type, index) => [type, `${index}`]))(
    "%s is taken over HTTP",
    async (type, source) => {
      const answer = await (await post(source, `${type}; charset=utf-8`, BODIES[type])).json();
      expect(answer).toMatchObject({
        accepted: 4,
        rejected: 0,
        sketches: { [source]: { added: 3, missingKey: 1 } },
      });
      const { rows } = await apiAt(server.url).count(source, "by=page.path");
      expect(rows.map(({ group, count }) => [group["page.path"], count])).toEqual([
        ["/a,b", 2],
        [null, 1],
      ]);
    },
  );

  test("a table with no header is a 400 that lists what it has", async () => {
    const response = await post("0", "text/csv", "ada,/\n");
    expect([response.status, (await response.json()).detail]).toEqual([
      400,
      expect.stringContaining('found are "ada", "/"'),
    ]);
  });

  test("ingest sends files of several posts, and names rejects by file and line", async () => {
    const line = (id: number) => `{"user":${id % 1000},"ts":1700000000,"pad":"${"x".repeat(1000)}"}\n`;
    const large = fileOf(
      gzipSync(`${Array.from({ length: 20_000 }, (_, id) => line(id)).join("")}{\n`),
      "large.gz",
    );
    const table = fileOf(`${FROM_EXCEL}a;b;c;d\r\n`, "table.csv");
    const { code, stdout } = await runSketchd(["ingest", "files", large, table, "--url", server.url]);
    expect(code).toBe(1);
    expect(stdout).toMatch(
      /large.gz, line 20001: invalid JSON.*\n.*table.csv, line 10: the row has 4 cells.*\n20,004 events accepted, 2 rejected/,
    );
    expect(stdout).toMatch(/files +│ +20,003 │ +0 │ +1 │/);
    expect((await apiAt(server.url).count("files")).count).toBe(1002);
  });

  test("ingest posts a large table's rows under the header that they have in the file", async () => {
    const rows = (count, row) => Array.from({ length: count }, (_, id) => row(id, `"${"x".repeat(1000)}\n"`));
    const lines = [
      ["Title", "user;ts;note", ...rows(10, (id, note) => `a${id};1700000000;${note}`)],
      ["note;ts;user", ...rows(9000, (id, note) => `${note};1700000000;b${id % 90}`), '"stray;1700000000;c'],
    ].flat();
    const { stdout } = await runSketchd(["ingest", "table", fileOf(lines.join("\r\n")), "--url", server.url]);
    expect(stdout).toMatch(/line 18024: .*not closed.*\n9,010 events accepted, 1 rejected/);
    expect((await apiAt(server.url).count("table")).count).toBe(100);
  });

  test("ingest names the file's line if only the server finds a second header", async () => {
    const file = fileOf(`${"\n".repeat(49)}user,ts\nu1,1700000000\nvisitor,time\n`, "joined.csv");
    const { code, stderr } = await runSketchd(["ingest", "table", file, "--url", server.url]);
    expect([code, stderr]).toEqual([
      1,
      expect.stringContaining("joined.csv: line 52 seems to start a table"),
    ]);
  });

  test("ingest names each if the events are within an object", async () => {
    const file = fileOf(RECORDS.replaceAll('"ip"', '"user"'));
    const { code, stderr } = await runSketchd(["ingest", "files", file, "--url", server.url]);
    expect([code, stderr]).toEqual([1, expect.stringContaining('give the source "each: records"')]);
  });

  test.each([
    [HITS, '"each: hits.hits", and write the field as "_source.user"'],
    ['{"user":{"0":"a"},"ts":1700000000}', "each key is an object"],
  ])("ingest fails if it counts nothing of %s", async (content, problem) => {
    const { code, stderr } = await runSketchd(["ingest", "files", fileOf(content), "--url", server.url]);
    expect([code, stderr]).toEqual([1, expect.stringContaining(problem)]);
  });

  test("ingest names the sources that there are", async () => {
    const { code, stderr } = await runSketchd(["ingest", "nope", fileOf(""), "--url", server.url]);
    expect([code, stderr]).toEqual([
      1,
      `sketchd: there is no source "nope"; configured: ${NAMES.join(", ")}\n`,
    ]);
  });
});
