import { LIMITS } from "@sketchd/core";
import { takeRows } from "@sketchd/fold";
import { hashKeys } from "@sketchd/sketch";
import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { field, sketchOf, sourceOf } from "../../../fold/src/testing/definitions.ts";
import { hexOf, listing, NOW, Rig } from "../../../fold/src/testing/rig.ts";
import { FILE_FORMATS } from "./formats.ts";
import { membersOf } from "./lines.ts";
import { headerLinesOf } from "./table.ts";

const TSV = "text/tab-separated-values";
const ROW = { name: "$value", paths: [{ in: "value" }] };
/** Each row's wanted cells become a group, whose key is the whole row. */
const rowsRig = () => new Rig(listing({ key: [ROW], by: [field("user"), field("page.path")] }));
const keysRig = (changes = {}) => new Rig(listing({ key: [field("user")], ...changes }));

function tableOf(content, rig: Rig, { format = "text/csv", chunkBytes = 1e6 } = {}) {
  const bytes = Buffer.from(content);
  const chunks = Array.from({ length: Math.ceil(bytes.length / chunkBytes) }, (_, at) =>
    bytes.subarray(at * chunkBytes, (at + 1) * chunkBytes),
  );
  const { sketch } = rig.tallies[0];
  return FILE_FORMATS[format](chunks, membersOf(sketch.source, [sketch]));
}

async function fold(content, rig = rowsRig(), options = {}) {
  for await (const { rows } of tableOf(content, rig, options))
    while (rows.hasRows) rig.folder.foldRows(rows, rig.tallies, NOW, rig.onReject);
  return rig;
}

const sorted = (rows) => [...new Set(rows.map((row) => JSON.stringify(row)))].sort();
const groupsOf = (rig: Rig) => sorted(rig.cells().map(({ group }) => JSON.parse(group)));

/** Folds a table, and expects its distinct rows, and its rejections as lines and parts of reasons. */
async function check(content, rows, rejects = [], options = {}) {
  const rig = await fold(content, keysRig({ by: [field("user")] }), options);
  expect(groupsOf(rig)).toEqual(sorted(rows.map((user) => [user])));
  expect(rig.rejects).toEqual(rejects.map(([line, reason]) => [line, expect.stringContaining(reason)]));
}

/** The search for the header joins the first 256 KiB, so only the rows after these are cut into chunks. */
const FILLER = `${"\n".repeat(50)}${" ".repeat(256 * 1024)}\n`;
async function* cut(head: string, body: Buffer, chunkBytes: number) {
  yield Buffer.from(head + FILLER);
  for (let at = 0; at < body.length; at += chunkBytes) {
    const chunk = Buffer.from(body.subarray(at, at + chunkBytes));
    yield chunk;
    chunk.fill('"');
  }
}
const MEMBERS = [["user"], ["page", "path"]];
async function foldCut(rig: Rig, head: string, body: Buffer, chunkBytes: number) {
  rig.rejects.length = 0;
  let accepted = 0;
  for await (const { rows } of FILE_FORMATS["text/csv"](cut(head, body, chunkBytes), MEMBERS))
    while (rows.hasRows) accepted += rig.folder.foldRows(rows, rig.tallies, NOW, rig.onReject).accepted;
  return { accepted, groups: groupsOf(rig), rejects: [...rig.rejects] };
}

const chunkBytes = fc.integer({ min: 1, max: 90 });
const separator = fc.constantFrom(...",;\t|");
/** Below a header that ends in CR, a row may have any line end. */
const headOf = (separator, end = "\n") => ["id", "user", "page.path"].join(separator) + end;
const textOf = (units: string) => fc.string({ unit: fc.constantFrom(...units), maxLength: 45, size: "max" });
/** The rows of a table, as functions of its separator. */
const bodyOf = fc
  .tuple(
    fc.array(
      fc.array(
        fc.oneof(
          textOf("ab1 à€😀'\\"),
          fc.tuple(fc.nat(2), textOf('ab1 à,;\t|"\n\r\\'), fc.nat(2)).map(([before, text, after]) => {
            return `${" ".repeat(before)}"${text.replaceAll('"', '""')}"${" ".repeat(after)}`;
          }),
        ),
        { maxLength: 2 },
      ),
    ),
    fc.constantFrom("\n", "\r\n", "\r"),
    fc.boolean(),
  )
  .map(([rows, end, isEnded]) => (separator: string) => {
    // Tabs within quotes may make a line look like a row of its own, which the tests of stray quotes cover.
    // So do the tests of broken rows for a backslash at the end of a line.
    const fit = (cell) => (separator === "\t" ? cell.replaceAll(/\t|\\+$/g, "") : cell);
    const lines = rows.map((cells, id) => [id, ...cells.map(fit)].join(separator));
    return Buffer.from(lines.join(end) + (isEnded ? end : ""));
  });

test("random tables read as csv-parse reads them, wherever they are cut", async () => {
  const rig = rowsRig();
  const property = fc.asyncProperty(
    bodyOf,
    separator,
    chunkBytes,
    async (bodyWith, delimiter, chunkBytes) => {
      const body = bodyWith(delimiter);
      const record_delimiter = ["\r\n", "\n", "\r"];
      const options = {
        delimiter,
        record_delimiter,
        trim: true,
        relax_column_count: true,
        skip_empty_lines: true,
      };
      const rows = parse(body, options).map(([, user, path]) => [user || null, path || null]);
      expect(await foldCut(rig, headOf(delimiter, "\r \n"), body, chunkBytes)).toEqual({
        accepted: rows.length,
        groups: sorted(rows),
        rejects: [],
      });
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test("damaged tables read the same wherever they are cut, in posts too, and whatever follows them in memory", async () => {
  const [rig, other, posted] = [rowsRig(), rowsRig(), rowsRig()];
  const byte = fc.oneof(fc.constantFrom(...Buffer.from('"""\\,\t\r\n \0')), fc.nat(255));
  const changes = fc.array(fc.tuple(fc.nat(), byte), { minLength: 1 });
  const property = fc.asyncProperty(bodyOf, separator, changes, chunkBytes, byte, async (...drawn) => {
    const [bodyWith, separator, changes, chunkBytes, stale] = drawn;
    const [head, body] = [headOf(separator), bodyWith(separator)];
    for (const [at, byte] of changes) body[at % body.length] = byte;
    const whole = await foldCut(rig, head, body, Infinity);
    other.folder.countProducts(Buffer.alloc(4096, stale), 0, [], NOW);
    expect(await foldCut(other, head, body, chunkBytes)).toEqual(whole);

    const rejects = [];
    for await (const { rows } of FILE_FORMATS["text/csv"](cut(head, body, chunkBytes), MEMBERS)) {
      while (rows.hasRows) {
        const [{ line, table }, bytes] = [{ ...rows }, takeRows(rows)];
        if (bytes.length > FILLER.length / 2) continue;
        await fold(Buffer.concat([Buffer.from(headerLinesOf(table).join("")), bytes]), posted);
        rejects.push(...posted.rejects.splice(0).map(([at, reason]) => [line + at - 2, reason]));
      }
    }
    expect([groupsOf(posted), rejects]).toEqual([whole.groups, whole.rejects]);
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

test.each([
  ["a byte-order mark and CRLF", "\ufeffuser,page.path\r\nà,/\r\n,/b\r\n"],
  ["a title, and empty rows", 'User\n"Report, of May\n\n,,\nuser,page.path\n\nà,/\n,\n,/b\n\n'],
  ["Excel's separator line", "sep=;\nUSER;Page.Path;\nà;/;\n;/b;\n"],
  ["spaces", ' user , page.path\nà , "/" \n , /b'],
  ["Unicode's spaces", 'user,page.path\n\u00a0à\u3000,\u2009"/"\u00a0\n\u202f,/b\t'],
  ["tabs", "user\tpage.path\nà\t/\n\t/b"],
  ["a header that comes again", "user,page.path\nà,/\nuser,page.path\n,/b"],
  ["a second table, with its columns swapped", 'user,page.path\nà,/\n\ufeff"Page.Path"," USER"\n/b,'],
  ["a header that comes again, with an unnamed column", ",user,page.path,Ä\n0,à,/\n,user,page.path,ä\n0,,/b"],
  ["a line break in a name", 'user,"First\nname",page.path\nà,x,/\nuser,"First\nname",page.path\n,x,/b'],
  ["carriage returns alone", "user,page.path\rà,/\r,/b"],
  ["two carriage returns", "user,page.path\r\nà,/\r\r\n,/b\r\r\n"],
  ["psql's ruler and count", " user | page.path\n------+---\n à | /\n | /b\n(2 rows)\n"],
  ["the end of Postgres's COPY", "user\tpage.path\nà\t/\n\\N\t/b\n\\.\n"],
  [
    "mysql's box",
    "+--+--+\n| user | page.path |\n+--+--+\n| à | / |\n| | /b |\n+--+--+\n2 rows in set (0.00 sec)\n",
  ],
  ["sqlcmd's ruler and count", "user,page.path,n\n----,---------,-\nà,/,1\n,/b,2\n\n(2 rows affected)\n"],
  ["Markdown's ruler and fence", "```\n| user | page.path |\n|:---|---:|\n| à | / |\n| | /b |\n```\n"],
  ["a separator line that comes again", "sep=;\nuser;page.path\nà;/\nsep=;\nuser;page.path\n;/b"],
  ["a final Ctrl-Z", "user,page.path\r\nà,/\r\n,/b\r\n\x1a"],
  ["- for null under #fields", "#fields\tuser\tpage.path\nà\t/\n-\t/b"],
  ["(empty) under #Fields:", "#Fields:\tuser\tpage.path\nà\t/\n#Fields:\tpage.path\tuser\n/b\t(empty)"],
  ["a title with as many cells", "Clicks, March\nuser,page.path\nà,/\n,/b"],
  ["a title that a spreadsheet has padded", "User,Ann\n,\nuser,page.path\nà,/\n,/b"],
  ["a title of names and values", "User,Ann\nMonth,May\n\nuser,page.path\nà,/\n,/b"],
  ["a column of row numbers", "#,user,page.path\n1,à,/\n2,,/b"],
  ["\\N for null", "user,page.path\nà,/\n\\N,/b"],
  [
    "Zeek's directives",
    "#separator \\x09\n#fields\tuser\tpage.path\n#types\tstring\tstring\nà\t/\n#close\t2026-03-01\n" +
      "#separator \\x09\n#path\thttp\n#fields\tpage.path\tuser\n/b\t\n",
  ],
])("%s changes nothing", async (_name, content) => {
  const rig = await fold(content);
  expect(rig.outcomes).toEqual({ added: 2 });
  expect(groupsOf(rig)).toEqual(['["à","/"]', '[null,"/b"]']);
});

test.each(["\n", "\r\n", "\r"])(
  "with %j, a bad row is rejected on its line, and its neighbours count",
  (end) => {
    const rows = [
      "Title",
      "user,x",
      'a,"1',
      '2"',
      "b,1,2",
      "1.23457E+15,1",
      "Jos\xe9,1",
      '"c" d e,\xe9',
      "f",
      '"g,1',
      "h,1,,",
    ];
    return check(
      Buffer.from(rows.join(end), "latin1"),
      ["a", '"c" d e', "f", "h"],
      [
        [5, "has 3 cells, and the header 2"],
        [6, 'rounded the number in column "user"'],
        [7, 'column "user" is not UTF-8'],
        [10, "quote that is not closed"],
      ],
    );
  },
);

describe("quotes", () => {
  test.each([
    ["a later quoted cell", 'user,note\na,"hi\nb,x\nd,"ok"\ne,z\n'],
    ["a quoted cell in its row", 'x,user,note\n"1,a,"ok"\n2,b\n3,d\n4,e'],
    ["the end", 'user,note\na,"hi\nb,x\nd,ok\ne,z\n'],
  ])("a stray one before %s rejects only its own line", (_name, content) =>
    check(content, ["b", "d", "e"], [[2, "quote that is not closed"]]),
  );

  test.each([
    ['a\t"blue shoes\nb\tx\nd 55"\ty', ["a", "b", 'd 55"']],
    ['"a\tx\nb\ty\nd\ttv 55"', ['"a', "b", "d"]],
    ['a\t"one\nx\ty\tz\nlast\tline"\nb', ["a", "b"]],
    ['a\t"blue shoes\nb\t"x" y\n"c\tz', ["a", "b", '"c']],
    ['a\t"if x:\n\ty\tz"\nb', ["a", "b"]],
    ['"a\t55"', ['"a']],
    ['a\t"two\nlines"\n"b\nc"\tx\n"d\te"\tx\n"f ""g"""\tx', ["a", "b\nc", "d\te", 'f "g"']],
  ])("in TSV, %j has the users %j", (rows, users) =>
    check(`user\tnote\n${rows}`, users, [], { format: TSV }),
  );

  test.each([
    ['user\tnote\na\t"blue shoes\nb\tx\nc\ty\nd\ttv 55"', 5],
    ['user\tnote\na\t"Dear Sir,\n\nitem\tprice"', 4],
    ['user\tnote\r\na\t"one\r\ntwo\tthree"', 3],
    ['user\tnote\na\t"blue shoes\t\nb\tx\t\nd\ttv 55"\t', 4],
    ['user\tq\tnote\na\t"blue shoes\nb\tx\tn\nc\ty\nd\ttv 55"', 5],
    ['user\tq\tnote\n"a\tb"\t"x\ny"\tz', 3],
    ['user\n"a\nb"', 3],
  ])("the TSV %j has two readings, so its lines are rejected", (content, line) =>
    check(`${content}\ne`, ["e"], [[line, "may enclose one cell, or be text"]], { format: TSV }),
  );

  test("they may follow a backslash", () =>
    check(
      [
        "user,x",
        '"say \\"hi\\", ok",1',
        '"tv 55\\"",2',
        '"{\\"a\\":\\"\\\\\\",\\"b\\":1}",3',
        '"C:\\",4',
      ].join("\n"),
      ['say "hi", ok', 'tv 55"', '{"a":"\\","b":1}', "C:\\"],
    ));

  test("one that stays open for more than the size limit costs one row", async () => {
    const [row, count] = [`b,${"x".repeat(2 ** 16)}\n`, LIMITS.eventBytes / 2 ** 16 + 10];
    const rig = await fold(`user,x\na,"\n${row.repeat(count)}c,55"\n`, keysRig());
    expect([rig.outcomes, rig.rejects[0][0]]).toEqual([{ added: count + 1, rejected: 1 }, 2]);
  });
});

test("a row that is too long or too wide is rejected alone", () =>
  check(
    `user,x\na,${"x".repeat(LIMITS.eventBytes + 3e6)}\nb,"${"y\n".repeat(1e5)}"\nc${",".repeat(3e5)}\nd`,
    ["b", "d"],
    [
      [2, "larger than 16 MiB"],
      [100_004, "more than 262144 cells"],
    ],
  ));

test("cells that only look special are text", () => {
  const users = ["a\ufffdb", "\\n", "\\NN", "1.0", "1E+10", "12E+15", "user", "#types"];
  return check(`user,x\n${users.map((user) => `${user},1`).join("\n")}\n"\\N",1`, [...users, "\\N"]);
});

test.each([
  ['user\tq\tnote\na\t"two\nlines"\tn\nb', ["a", "b"], []],
  ["user\nshoes\nuser,builder\na,b", ["shoes", "user,builder", "a,b"], []],
  ['user\n-\n(empty)\n(none)\n"(2 rows)"', ["-", "(empty)", "(none)", "(2 rows)"], []],
  ["user\tq\na\tone\rtwo\nb\tx", ["b"], [[2, "line break outside quotes"]]],
  ["user\tq\na\tone\\\ntwo\\\nthree\nb\tx", ["b"], [[4, "line break outside quotes"]]],
  ["user\tq\na\tone\r\\\ntwo\nb\tx", ["b"], [[3, "line break outside quotes"]]],
  ["user\tq\na\tC:\\\nb\tD:\\\\\nc", ["a", "b", "c"], []],
  ["user\tn\n\ufeffa\t1\nb\t2", ["a", "b"], []],
  ["user\n\ufeff1\n\ufeffUser\nb", ["1", "b"], []],
  ["user\trole\nann\tadmin\nuser\tadmin\nbob\tuser", ["ann", "user", "bob"], []],
  ["user\trole\tn\nann\tadmin\t1\nuser\trole\t2", ["ann", "user"], []],
  ["user\trole\tn\na\tadmin\t1\nb\tuser\t2\nc\tuser\tNA\nd\tuser", ["a", "b", "c", "d"], []],
  ["user\trole\n1\tadmin\nguest\tuser", ["1", "guest"], []],
])("the TSV %j has the users %j", (content, users, rejects) =>
  check(content, users, rejects, { format: TSV }),
);

test.each([
  ["user,n\nu1,1\nvisitor,clicks\nu2,2", 'has only words, even in "user" and "n"'],
  ["user,page_views\na,1\nteam,PageViews\nred,2", `repeats the header's "page_views"`],
  ["user,n\na,1\nts,user\n1,b", `repeats the header's "user"`],
  ["user,page,n\na,x,1\npage,user\nx,b", `repeats the header's "user", "page"`],
  ["user,city,team\na,Rome,red\ncountry,City,USER\nItaly,Rome,b", `repeats the header's "user", "city"`],
  ["user,first_name\na,Ann\nFirst Name,User\nBob,b", `repeats the header's "user", "first_name"`],
  ["user,city\na,Rome\nteam,user,city\nred,b,Rome", `repeats the header's "user", "city"`],
  ["user,page\na,/home\nteam,user\nred,b", `repeats the header's "user"`],
  ["user,city\na@b.org,Rome\nteam,user\nred,c@d.org", `repeats the header's "user"`],
  ["user,city\na,Rome\nuser;city", `repeats the header's "user", "city"`],
  ['user,city\na,Rome\n"user";"team"', `repeats the header's "user"`],
  ["user,a,b\na,x,y\nb,a,user,2025\nx,y,b,1", `repeats the header's "user", "a", "b"`],
  ["user,a,b,c\na,1,2,3\nuser,a,b,2025\nb,1,2,3", `repeats the header's "user", "a", "b"`],
  ["user,city\na,Rome\n\ufeffteam,name\nred,b", "has a byte-order mark"],
  ["user,n\na,1\n\ufeffteam,name\nred,b", "has a byte-order mark"],
  ["user\na\n\ufeffteam\nred", "has a byte-order mark"],
])("%j stops at its second header", async (content, evidence) => {
  const rig = keysRig({ by: [field("user")] });
  const problem = `line 3 seems to start a table with other columns, since it ${evidence};`;
  await expect(fold(content, rig)).rejects.toThrow(problem);
  expect(rig.outcomes).toEqual({ added: 1 });
});

test("a short Zeek log counts, though the next has more of the fields", async () => {
  const rig = await fold("#fields\tuser\tn\na\t1\n#close\t2026\n#fields\tuser\tpage.path\nb\t/");
  expect(groupsOf(rig)).toEqual(['["a",null]', '["b","/"]']);
});

test("Zeek's marks for no value are those that each log declares, in posts too", async () => {
  const log = (unset, empty, users) =>
    `#separator \\x09\n#empty_field\t${empty}\n#unset_field\t${unset}\n#fields\tuser\tn\n${users.join("\t1\n")}\t1\n`;
  const content = log("NONE", "EMPTY", ["NONE", "EMPTY", "-", "a"]) + log("?", "", ["?", "NONE", "(empty)"]);
  const [whole, posted] = [await fold(content, keysRig()), keysRig()];
  for await (const { rows } of tableOf(content, posted))
    while (rows.hasRows) await fold(headerLinesOf(rows.table).join("") + takeRows(rows), posted);
  for (const rig of [whole, posted]) {
    expect(rig.outcomes).toEqual({ added: 4, missingKey: 3 });
    expect(rig.hashes()).toEqual(hexOf(hashKeys(["-", "a", "NONE", "(empty)"])));
  }
});

test.each([
  "user,city\na,Rome\nReport of April\nuser,city\nb",
  "user,n\na,1\nReport of April,\nuser,n\nb,",
  "user,n\na,1\n#comment\nb,2",
  "user,city\na,Rome\nc;Oslo\nb,Oslo",
  'user,city\na,Rome\n"c,""Rome, Italy"""\nb,Oslo',
])("in %j, line 3 is no key", (content) => check(content, ["a", "b"], [[3, "only one cell"]]));

test.each([
  ["user,n\nu1,1\nguest,NA\nguest,2\nu2,many", ["u1", "guest", "u2"]],
  ["user,n\nAnn Lee,1\nBob Ray", ["Ann Lee", "Bob Ray"]],
  ['user,n\na,1\n"Bob Ray",', ["a", "Bob Ray"]],
  ["user,city\na,Rome\nBob Ray,", ["a", "Bob Ray"]],
  ["user,role,seen\nu1,admin,2026-03-01\nu2,user,never", ["u1", "u2"]],
  ["user,role,seen\nann,admin,2026-03-01\nbob,user,never\ncy,user,2026-03-02", ["ann", "bob", "cy"]],
  ["user,role,type\nann,admin,staff\nf47ac10b-58cc-4372,user,role", ["ann", "f47ac10b-58cc-4372"]],
  ["user,Email,SMS,Phone\n1,Email,,\n2,Email,SMS,Phone\n3,,SMS,", ["1", "2", "3"]],
  ["user,plan,seats\nu1,pro,3\nadmin,pro,unlimited", ["u1", "admin"]],
  ["user,age\nu1,3\nguest,undefined", ["u1", "guest"]],
  ["user,city\n--,Rome\n-,-\nabc=,Oslo", ["--", "-", "abc="]],
])("%j has the users %j", (content, users) => check(content, users));

test("a value with a comma does not replace the header of one column", () =>
  check("user\na\nuser,b\nc", ["a", "c"], [[3, "has 2 cells"]]));

test("a title may be the name of the only wanted field", () => check("User\nn;user\n1;a", ["a"]));

test("in one column, a value may equal the header", () => check("user\nuser\nb", ["user", "b"]));

test("under #fields, a row may start with #", () => check("#fields\tuser\n#tag\nb", ["#tag", "b"]));

test("a whole number with a zero fraction is that number as a key, unless it is quoted", async () => {
  const same = ["1", "1.0", "10.00", "-2.0", "0.0"];
  const typed = ["01.0", "3.", ".0", "4.50", "5.0.0", "a.0"];
  const rig = await fold(["user", ...same, ...typed, '"6.0"'].join("\n"), keysRig());
  expect(rig.hashes()).toEqual(hexOf(hashKeys(["1", "10", "-2", "0", ...typed, "6.0"])));
  const ids = await fold("user\n1\n1.0", new Rig(sketchOf("bitmap", { key: [field("user")] })));
  expect(ids.outcomes).toEqual({ added: 2 });
  const grouped = await fold("user\n1.0", keysRig({ by: [field("user")] }));
  expect(grouped.cells().map(({ group, state }) => [group, hexOf(state)])).toEqual([
    ['["1.0"]', hexOf(hashKeys(["1"]))],
  ]);
});

test("rows are events, even if the source has each", async () => {
  const rig = await fold("user\na\nb", keysRig({ source: { ...sourceOf(), each: ["records"] } }));
  expect(rig.outcomes).toEqual({ added: 2 });
});

test("rows that take many steps are all folded, and tallied once", async () => {
  const sketches = Array.from({ length: 30 }, (_, at) =>
    listing({ name: `${at}`, key: [ROW], by: [field("user")] }),
  );
  const users = Array.from({ length: 5000 }, (_, user) => `${user}`);
  const rig = await fold(["user", ...users].join("\n"), new Rig(...sketches));
  expect(rig.tallies.map(({ tally }) => tally.added)).toEqual(sketches.map(() => users.length));
  expect(groupsOf(rig)).toEqual(sorted(users.map((user) => [user])));
});

test.each([
  ["Title\nuid;when\n1;2", 'named "user" or "page.path"; the fields found are "uid", "when"'],
  [Buffer.from("\ufeffuser\na", "utf16le"), "not text in UTF-8"],
  ["id,role\n1,admin\n2,user\n3,admin", 'found are "id", "role"; if line 3 is the header'],
  ["id,role\n2,user\n3,admin", 'found are "id", "role"'],
  ["role\nadmin\nuser\nguest", 'found are "role"'],
  ["#Version: 1.0\n#Fields: date user\n2026-03-01 a", "spaces separate the names"],
  ["user,city\na,Rome\nuser;city\nb;Rome", "lines 1 and 3 seem to start tables with different columns"],
  ["user,city\na,Rome\nb,Oslo\nn,user,page.path\n1,c,/", "lines 1 and 4 seem to start tables"],
  ["user,n\na,1\nb\nuser,n,page.path\nc,3,/", "lines 1 and 4 seem to start tables"],
  ["user,n\na,1\n\nuser,n,page.path\nc,3,/", "lines 1 and 4 seem to start tables"],
  ["user|n\n---+--\na|1\n(1 row)\n\nuser|n|page.path\nc|3|/", "lines 1 and 6 seem to start tables"],
  ["user\na\nb\nuser,page.path\nc,/", "lines 1 and 4 seem to start tables"],
  ["User,USER\na,b", 'two columns named "user"'],
  ["#\tuser\tpage.path\na\t/\nb\t/", 'one cell more than its rows; remove "#"'],
])("table %# is refused", async (content, problem) => {
  await expect(fold(content)).rejects.toThrow(problem);
});
