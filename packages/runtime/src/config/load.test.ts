import { signatureOf } from "@sketchd/core";
import fc from "fast-check";
import { parseConfig } from "./load.ts";
import { parsePath } from "./paths.ts";

const parse = (text, env = {}) => parseConfig(text, "s.yaml", env);
const withSketch = (settings) => `sources:\n  clicks:\nsketches:\n  s: { source: clicks, ${settings} }`;
const sketchOf = (settings) => parse(withSketch(settings)).sketches[0];

test("a full file gives resolved definitions", () => {
  const { layout, kafka, sketches } = parse(`
    region: eu
    kafka: { brokers: ["localhost:9092"] }
    sources:
      clicks: { topic: raw, time: ts, fields: { user: [userId, $headers.ce.id], page: context.page.path } }
    sketches:
      visitors: { source: clicks, type: hll, key: user, by: [page], window: 1h, retain: 90d }`);
  expect(layout).toEqual({ region: "eu", peers: [], shards: 12 });
  expect(kafka).toEqual({
    brokers: ["localhost:9092"],
    prefix: "sketchd",
    shards: 12,
    standbys: 0,
    createTopics: true,
  });
  expect(sketches[0]).toMatchObject({
    source: { topic: "raw", time: { paths: [{ in: "body", names: ["ts"] }] } },
    settings: { precision: 14 },
    key: [{ name: "user", paths: [{ names: ["userId"] }, { in: "header", name: "ce.id" }] }],
    by: [{ name: "page", paths: [{ names: ["context", "page", "path"] }] }],
    windowMs: 3_600_000,
    retainMs: 90 * 86_400_000,
  });
});

test.each([
  ["7d", 86_400_000],
  ["30d", 4 * 86_400_000],
  ["1d", 3 * 3_600_000],
  ["1h", 5 * 60_000],
  ["2s", 1000],
])("retain %s alone implies a round window of about a seventh", (retain, windowMs) => {
  expect(sketchOf(`type: bloom, key: id, retain: ${retain}`).windowMs).toBe(windowMs);
});

test("where keeps the digits that were written", () => {
  const { where } = sketchOf(
    "type: hll, key: id, where: { a: [01234, 9007199254740993, 42.0, 1.50, true, null] }",
  );
  expect(where[0].condition.values).toEqual(["01234", "9007199254740993", "42", "1.5", "true", null]);
});

test("where takes operators, alone and together", () => {
  const { where } = sketchOf(
    "type: hll, key: id, where: { ua: { not: { contains: bot }, prefix: Moz }, b: { exists: false } }",
  );
  expect(where.map(({ condition }) => condition)).toEqual([
    { is: "not", condition: { is: "containing", text: "bot" } },
    { is: "prefixed", text: "Moz" },
    { is: "not", condition: { is: "present" } },
  ]);
});

test.each([
  ["{ lt: 5e2, gte: 0400.0 }", { gte: "400", lt: "500" }],
  [
    "{ gt: 0.10000000000000000001, lte: 18446744073709551617 }",
    { gt: "0.10000000000000000001", lte: "18446744073709551617" },
  ],
  ["{ not: { gte: '-.50', lte: -0.0 } }", { not: { gte: "-0.5", lte: "0" } }],
  ["{ gte: 1e-7, lte: 1e21 }", { gte: "0.0000001", lte: "1000000000000000000000" }],
  ["{ gte: 10, lte: 10 }", { gte: "10", lte: "10" }],
  ["1.50", ["1.5"]],
])("where: %s is %j in the signature, even of a field named gt", (condition, spelling) => {
  const signature = signatureOf(sketchOf(`type: hll, key: id, where: { gt: ${condition} }`));
  expect(signature).toContain(`"where":[[["gt"],${JSON.stringify(spelling)}]]`);
});

test("timeFormat and timeZone can be added without changing a signature", () => {
  const sketchWith = (settings) =>
    parse(`sources: { a: { time: ts, ${settings} } }\nsketches: { s: { source: a, type: hll, key: id } }`)
      .sketches[0];
  const sketch = sketchWith("timeFormat: mdy, timeZone: Europe/Berlin");
  expect(sketch.source).toMatchObject({ timeFormat: "mdy", timeZone: "Europe/Berlin" });
  expect(signatureOf(sketch)).toBe(signatureOf(sketchWith("")));
});

test("variables fill values, and cannot change the structure", () => {
  const env = { B: "kafka:9092", N: "3", V: "x }, y: { z" };
  expect(parse("kafka:\n  brokers: ['${B}']\n  shards: ${N}", env).kafka).toMatchObject({
    brokers: ["kafka:9092"],
    shards: 3,
  });
  expect(
    parse(withSketch('type: hll, key: id, where: { a: "${V}" }'), env).sketches[0].where[0].condition.values,
  ).toEqual([env.V]);
});

test("a file saved on Windows reads the same", () => {
  const text = withSketch("type: hll, key: id");
  expect(parse(`\ufeff${text.replaceAll("\n", "\r\n")}`)).toEqual(parse(text));
});

test.each([
  ["kafak: {}", "s.yaml:1: kafak is not a setting; here there are region, kafka,"],
  ["region: a\nregion: b", "s.yaml:2: not valid YAML: Map keys must be unique"],
  ["region: *x", "s.yaml: not valid YAML: Unresolved alias"],
  ["sources: { b: { <<: 5 } }", "s.yaml: not valid YAML: Merge sources must be maps"],
  ["- a", "s.yaml:1: the file must be a mapping"],
  ["\nregion: ${NOPE}", "s.yaml:2: ${NOPE} is not set"],
  ["kafka: { brokers: [localhost] }", "kafka.brokers.0 must be host:port"],
  ["kafka: { brokers: [] }", "kafka.brokers must not be empty"],
  ["kafka: { shards: 2 }", "kafka.brokers is required"],
  ["sources: { 'a b': {} }", "sources.a b must be up to 64 letters"],
  [
    withSketch("type: hll, keys: id"),
    "s.yaml:4: sketches.s.keys is not a setting; here there are source, type, key,",
  ],
  [withSketch("type: hll"), "sketches.s.key is required"],
  [withSketch("key: id"), "sketches.s.type is required"],
  [withSketch("type: hyper, key: id"), "sketches.s.type must be hll or bloom"],
  [withSketch("type: hll, key: id, errorRate: 0.1"), "sketches.s.errorRate is not a setting"],
  [withSketch("type: hll, key: id, precision: 9"), "sketches.s.precision must be at least 10"],
  [withSketch("type: bloom, key: id, errorRate: 1"), "sketches.s.errorRate must be below 1"],
  [withSketch("type: bloom, key: id, window: 1h"), "sketches.s.window needs retain"],
  [withSketch("type: hll, key: id, window: 1mo"), "the units are ms, s, m (minutes), h, d and w"],
  [withSketch("type: hll, key: id, retain: 2yr"), "h, d, w, mo (31 days) and y (366 days)"],
  [withSketch("type: hll, key: id, retainWas: never"), "sketches.s.retainWas must be forever, or a"],
  [withSketch("type: hll, key: id, window: 60"), "sketches.s.window must be a duration such as"],
  [withSketch("type: hll, key: id, window: 1 hour"), "sketches.s.window must be a duration such as"],
  [withSketch("type: hll, key: a..b"), 'sketches.s.key has "a..b", which is not a dotted path'],
  [withSketch("type: hll, key: id, by: [a, a]"), "sketches.s.by names a field twice"],
  [
    withSketch("type: hll, key: id, where: { a: { is: 1 } }"),
    "sketches.s.where.a.is is not a setting; here there are not,",
  ],
  [withSketch("type: hll, key: id, where: { a: [] }"), "sketches.s.where.a must not be empty"],
  [withSketch("type: hll, key: id, where: { a: { gt: 2026-03-01 } }"), "a.gt must be a decimal number"],
  [withSketch("type: hll, key: id, where: { a: { gt: .inf } }"), "a.gt must be a decimal number"],
  [withSketch("type: hll, key: id, where: { a: { gt: 1, gte: 2 } }"), "a takes gt or gte, not both"],
  [withSketch("type: hll, key: id, where: { a: { gte: -0.25, lte: -0.5 } }"), "a has no number between"],
  [withSketch("type: hll, key: id, where: { a: { gte: 1, lt: 1.0 } }"), "a has no number between"],
  ["sources: { s: { time: t, timeFormat: ms } }", "sources.s.timeFormat must be days"],
  ["sources: { s: { timeFormat: days } }", "sources.s.timeFormat needs time"],
  ["sources: { s: { time: t, timeZone: Berlin } }", "sources.s.timeZone must be a time zone"],
  ["sources: { s: { topic: [] } }", "sources.s.topic must"],
  ["sources: { s: { topic: [a, 'b c'] } }", "must be a Kafka topic's name"],
  ["sources: { s: { topic: 'a.*' } }", "must be a Kafka topic's name"],
  ["sources: { s: { topic: { pattern: '*a' } } }", "sources.s.topic.pattern is not valid"],
  ["sources: { s: { topic: { pattern: 'a.*' }, deadLetter: a-dead } }", "rejects could go round"],
  ["sketches: { s: { source: x, type: hll, key: id } }", "sketches.s.source names no source"],
])("%j is refused in one line", (text, message) => {
  expect(() => parse(text)).toThrow(
    expect.objectContaining({ code: "bad_config", message: expect.stringContaining(message) }),
  );
  expect(() => parse(text)).not.toThrow(/\n/);
});

test("any names survive being escaped into a path", () => {
  const names = fc.array(fc.string({ minLength: 1, unit: fc.constantFrom(..."ab.\\$é\n") }), {
    minLength: 1,
  });
  fc.assert(
    fc.property(names, (parts) => {
      const text = parts.map((name) => name.replace(/[\\.$]/g, "\\$&")).join(".");
      expect(parsePath(text)).toEqual({ in: "body", names: parts });
    }),
    { seed: 1 },
  );
});

describe("peers and dedupe", () => {
  const kafka = { brokers: ["eu:9092"] };
  const stage = { source: "clicks", key: "id", within: "7d", order: "$key", output: "unique" };
  const parse = (settings, changes = {}) => {
    const sources = { clicks: { topic: "clicks", fields: { id: "event.id" } }, posts: {} };
    const file = {
      region: "eu",
      kafka,
      peers: { us: kafka },
      sources,
      dedupe: { d: { ...stage, ...changes } },
    };
    return parseConfig(JSON.stringify({ ...file, ...settings }), "s.yaml");
  };

  test("a stage reads its own region by default", () => {
    const { layout, dedupes } = parse({});
    expect(layout.peers).toEqual(["us"]);
    expect(dedupes).toMatchObject([
      { topics: new Map([["eu", "clicks"]]), key: [{ paths: [{ names: ["event", "id"] }] }] },
    ]);
  });

  test.each([
    [{ kafka: undefined }, {}, "peers needs a kafka section"],
    [{ kafka: undefined, peers: undefined }, {}, "dedupe needs a kafka section"],
    [{ region: "us" }, {}, "peers.us has the name of this region"],
    [{}, { order: undefined }, "dedupe.d.order must be the field whose events keep their order"],
    [{}, { output: "clicks" }, "dedupe.d.output is the topic that it reads"],
    [{}, { regions: { eu: { pattern: "un.*" } } }, "dedupe.d.output is the topic that it reads"],
    [{}, { regions: {} }, "dedupe.d.regions names no region"],
    [{}, { source: "posts" }, "dedupe.d.source names a source that has no topic"],
    [{}, { regions: ["eu", "ap"] }, 'has "ap", which is neither this region nor a peer; there are: eu, us'],
  ])("%j with %j is refused", (settings, changes, problem) => {
    expect(() => parse(settings, changes)).toThrow(problem);
  });
});

test.each(["auth: { readToken:SECRET }", "auth: { readToken: *SECRET }"])(
  "the slip in %s shows no secret",
  (text) => {
    expect(() => parseConfig(text, "s.yaml")).toThrow(/^s\.yaml(?!.*SECRET)/s);
  },
);
