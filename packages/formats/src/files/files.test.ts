import fc from "fast-check";
import { FILE_FORMATS, formatOf } from "./formats.ts";

/** By line: the event, or the reason given in its place. Blank lines are left out. */
async function read(
  format,
  content: string | Buffer,
  { members = [["user"], ["page", "path"]], chunkBytes = 1e6 } = {},
) {
  const bytes = Buffer.from(content);
  const chunks = Array.from({ length: Math.ceil(bytes.length / chunkBytes) }, (_, at) =>
    bytes.subarray(at * chunkBytes, (at + 1) * chunkBytes),
  );
  const lines: [number, string][] = [];
  let line = 0;
  for await (const batch of FILE_FORMATS[format](chunks, members)) {
    for (const text of batch.bytes.toString().split("\n").slice(0, -1)) {
      line++;
      if (text) lines.push([line, batch.reasons?.get(line) ?? text]);
    }
  }
  return lines;
}

const chunkBytes = fc.integer({ min: 1, max: 60 });

test("NDJSON keeps its lines, wherever it is cut", async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(fc.string()), chunkBytes, async (lines, chunkBytes) => {
      const expected = lines.map((line, at) => [at + 1, line]).filter(([, line]) => line);
      expect(await read("application/x-ndjson", lines.join("\n"), { chunkBytes })).toEqual(expected);
    }),
    { seed: 1 },
  );
});

describe("JSON", () => {
  test("an array gives its elements, however it is indented and cut", async () => {
    await fc.assert(
      fc.asyncProperty(
        fc.array(fc.jsonValue()),
        fc.nat(2),
        chunkBytes,
        async (events, indent, chunkBytes) => {
          const text = JSON.stringify(events, null, indent);
          const lines = await read("application/json", `\ufeff${text.replaceAll("\n", "\r\n")}`, {
            chunkBytes,
          });
          expect(lines.map(([, line]) => JSON.parse(line))).toEqual(JSON.parse(text));
        },
      ),
      { seed: 1, numRuns: 300 },
    );
  });

  test("objects may follow one another, and long numbers keep their digits", async () => {
    expect(await read("application/json", '{\n"id":9007199254740993}{"id":2}\n')).toEqual([
      [1, '{ "id":9007199254740993}'],
      [2, '{"id":2}'],
    ]);
  });

  test("an array that is cut short, and a newline within a string, are still errors", async () => {
    expect((await read("application/json", '[{"a":1},'))[1][1]).toContain("not closed");
    expect(await read("application/json", '[{"a":1')).toEqual([
      [1, expect.stringContaining("nothing from here")],
    ]);
    const [[, line]] = await read("application/json", '[{"a":"x\ny"}]');
    expect(() => JSON.parse(line)).toThrow();
  });
});

describe("tables", () => {
  const events = async (content) => (await read("text/csv", content)).map(([, line]) => line);

  test("cells come through whole, with any separator, wherever the file is cut", async () => {
    const cell = fc.string({ unit: fc.constantFrom(...'a,;\t"\n à1') });
    await fc.assert(
      fc.asyncProperty(
        fc.array(fc.tuple(cell, cell)),
        fc.constantFrom(...",;\t|"),
        chunkBytes,
        async (rows, separator, chunkBytes) => {
          const quoted = rows.map((row) => ["x", ...row].map((text) => `"${text.replaceAll('"', '""')}"`));
          const text = [["other", "user", "page.path"], ...quoted]
            .map((row) => row.join(separator))
            .join("\n");
          const lines = await read("text/csv", text, { chunkBytes });
          expect(lines.map(([, line]) => JSON.parse(line))).toEqual(
            rows.map(([user, path]) => ({ user: user || null, page: { path: path || null } })),
          );
        },
      ),
      { seed: 1 },
    );
  });

  test.each([
    ["a byte-order mark and CRLF", "\ufeffuser,page.path\r\nà,/\r\n,/b\r\n"],
    ["a title, and empty rows", 'User\n"Report, of May\n\n,,\nuser,page.path\n\nà,/\n,\n,/b\n\n'],
    ["Excel's separator line", "sep=;\nUSER;Page.Path;\nà;/;\n;/b;\n"],
    ["spaces", ' user , page.path\nà , "/" \n , /b'],
    ["tabs", "user\tpage.path\nà\t/\n\t/b"],
    ["a header that comes again", "user,page.path\nà,/\nuser,page.path\n,/b"],
    ["a second table, with its columns swapped", "user,page.path\nà,/\n\ufeffPage.Path,USER\n/b,"],
    ["a line break in a name", 'user,"First\nname",page.path\nà,x,/\n,x,/b'],
    ["carriage returns alone", "user,page.path\rà,/\r,/b"],
  ])("%s changes nothing", async (_name, content) => {
    expect(await events(content)).toEqual([
      '{"user":"à","page":{"path":"/"}}',
      '{"user":null,"page":{"path":"/b"}}',
    ]);
  });

  test("a row that can't be trusted is rejected on its line, and its neighbours count", async () => {
    const rows = [
      "Title",
      "user,x",
      "a,1",
      "b,1,2",
      "1.23457E+15,1",
      "Jos\xe9,1",
      '"c" d e,1',
      "f",
      '"g,1',
      "h,1",
    ];
    expect(await read("text/csv", Buffer.from(rows.join("\n"), "latin1"))).toEqual([
      [3, '{"user":"a"}'],
      [4, expect.stringContaining("has 3 cells, and the header 2")],
      [5, expect.stringContaining("has rounded")],
      [6, expect.stringContaining("not UTF-8")],
      [7, '{"user":"\\"c\\" d e"}'],
      [8, '{"user":"f"}'],
      [9, expect.stringContaining("nothing from here on was read")],
    ]);
  });

  test("a stray quote doesn't swallow rows unnoticed", async () => {
    expect(await read("text/csv", 'user,note\na,"hi\nb,x\nd,"ok"\ne,z\n')).toEqual([
      [4, expect.stringContaining("the 3 lines that end here were not read")],
      [5, '{"user":"e"}'],
    ]);
  });

  test("in one column, a value may equal the header", async () => {
    expect(await events("user\nuser\nb")).toEqual(['{"user":"user"}', '{"user":"b"}']);
  });

  test.each([
    ["Title\nuid;when\n1;2", 'named "user" or "page.path"; the fields found are "uid", "when"'],
    [Buffer.from("\ufeffuser\na", "utf16le"), "not text in UTF-8"],
    ["User,USER\na,b", 'two columns named "user"'],
  ])("table %# is refused", async (content, problem) => {
    await expect(events(content)).rejects.toThrow(problem);
  });
});

test.each([
  ["a.json.gz", '{"a":1}\n{"a"', "application/x-ndjson"],
  ["a.json", "\ufeff [", "application/json"],
  ["-", '{\r\n  "a"', "application/json"],
  ["a.jsonl", "Title\n{", "application/x-ndjson"],
  ["A.CSV", "[Report]\n", "text/csv"],
  ["-", "a\tb", "text/csv"],
])("%s that starts %j is %s", (name, start, format) => {
  expect(formatOf(name, start, [["a"]])).toBe(format);
});
