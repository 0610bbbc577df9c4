import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { tempDir } from "../../../../test/support/scratch.ts";
import { parseConfig } from "./load.ts";

const folder = tempDir();
mkdirSync(join(folder, "shop"));
for (const [name, text] of Object.entries({
  user: "message User { string id = 1; }",
  click: 'import "shop/user.proto"; message Page {} message Click { User user = 1; Page page = 2; }',
  two: "message A {} message B {}",
  lost: 'import "gone.proto"; message A { Gone gone = 1; }',
  bad: "message {",
})) {
  writeFileSync(join(folder, `shop/${name}.proto`), `\ufeffsyntax = "proto3"; package shop; ${text}`);
}

const parse = (source, sketch = "key: $key") =>
  parseConfig(
    `sources:\n  c: { ${source} }\nsketches:\n  s: { source: c, type: hll, ${sketch} }`,
    join(folder, "s.yaml"),
  );
const formatOf = (settings) => parse(`topic: t, ${settings}`).sources[0].format;

test("a .proto file is found from the configuration, and its imports from above it", () => {
  const proto = join(folder, "shop/click.proto");
  expect(formatOf("format: protobuf, proto: shop/click.proto")).toEqual({ name: "protobuf", proto });
  for (const message of ["B", "shop.B"])
    expect(formatOf(`format: protobuf, proto: shop/two.proto, message: ${message}`).message).toBe(message);
});

test("credentials may stand apart from the URL", () => {
  const { registry } = formatOf(
    "format: avro, registry: { url: 'https://r/x', user: 12, password: 'a/b%@' }",
  );
  expect(registry).toBe("https://12:a%2Fb%25%40@r/x");
});

test("the key of text is the value", () => {
  expect(parse("format: text", "").sketches[0].key).toEqual([{ name: "$value", paths: [{ in: "value" }] }]);
});

test.each([
  ["format: xml", "format must be json or text or avro or protobuf"],
  ["format: avro", "format is avro, which needs registry"],
  ["format: protobuf", "or proto, the path"],
  ["registry: 'http://r'", "registry needs format: avro or protobuf"],
  ["unreadableSchemas: reject", "unreadableSchemas needs registry"],
  ["format: avro, proto: a.proto", "proto needs format: protobuf"],
  ["format: protobuf, registry: 'http://r', message: A", "message needs proto"],
  ["format: protobuf, registry: 'http://r', proto: a.proto", "proto can't stand beside registry"],
  ["format: protobuf, proto: none.proto", "no such file or directory"],
  ["format: protobuf, proto: shop/bad.proto", "proto can't be used: illegal"],
  ["format: protobuf, proto: shop/lost.proto", "were not found: gone.proto"],
  [
    "format: protobuf, proto: shop/two.proto",
    "message must name one of the file's messages; there are: shop.A, shop.B",
  ],
  ["format: protobuf, proto: shop/two.proto, message: C", "message must name one"],
  ["format: avro, registry: 'ada:secret@r:8081'", "registry must be one http or https URL"],
  ["format: avro, registry: 'http://ada:1/secret@r'", "percent-encode"],
  ["format: avro, registry: 'http://ada:1#secret@r'", "percent-encode"],
  [
    "format: avro, registry: { url: 'http://r', password: secret }",
    "must be a URL, or { url, user, password }",
  ],
  ["format: text, time: ts", 'time has "ts", but text has no fields'],
  ["format: text, fields: { u: [$key, user] }", 'fields.u has "user", but text has no fields'],
])("%s is refused", (settings, problem) => {
  expect(() => formatOf(settings)).toThrow(problem);
  expect(() => formatOf(settings)).toThrow(/s\.yaml:2: sources\.c\./);
  expect(() => formatOf(settings)).not.toThrow(/secret|\n/);
});

test("a binary format needs a topic, and a sketch of text no member", () => {
  expect(() => parse("format: avro, registry: 'http://r'")).toThrow("needs a topic");
  for (const sketch of ["key: id", "by: [id]", "where: { id: 1 }"])
    expect(() => parse("format: text", sketch)).toThrow('has "id", but text has no fields');
});
