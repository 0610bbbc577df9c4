// Avro, Protobuf and text on real Kafka.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import avro from "avsc";
import protobuf from "protobufjs";
import { bigLong } from "../support/avro.ts";
import {
  apiAt,
  connectTopics,
  describeWith,
  sharedKafka,
  startSketchd,
  tempDir,
  uniqueName,
  until,
} from "../support/index.ts";
import { framed, schemaHeader, startRegistry } from "../support/registry.ts";

const PASSWORD = "open/sesame";
const MAX_LONG = 9223372036854775807n;
const HOUR = 3_600_000;
const DAY_START = Date.UTC(2024, 2, 10);

const EVENTS = Array.from({ length: 10_000 }, (_, n) => ({
  // Consecutive ids, which would be equal as doubles.
  id: MAX_LONG - BigInt(n),
  ts: DAY_START + n * 8640,
  name: n % 10 === 0 ? null : `Zoë, "${(n * 7919) % 3001}"`,
  plan: ["FREE", "PAID"][n % 2],
}));

const USER = { type: "record", name: "shop.User", fields: [{ name: "full_name", type: ["null", "string"] }] };
const CLICK = {
  type: "record",
  name: "shop.Click",
  fields: [
    { name: "id", type: "long" },
    { name: "ts", type: { type: "long", logicalType: "timestamp-micros" } },
    { name: "user", type: "User" },
    { name: "plan", type: { type: "enum", name: "Plan", symbols: ["FREE", "PAID"] } },
  ],
};
const PROTO = `syntax = "proto3"; package shop; import "google/protobuf/timestamp.proto";
  message User { optional string full_name = 1; }
  enum Plan { FREE = 0; PAID = 1; }
  message Click { int64 id = 1; google.protobuf.Timestamp ts = 2; User user = 3; Plan plan = 4; }`;

const avroType = avro.Type.forSchema(CLICK, {
  registry: { "shop.User": avro.Type.forSchema(USER) },
  typeHook: (schema) => ((schema.type ?? schema) === "long" ? bigLong : undefined),
});
const root = protobuf.Root.fromJSON(protobuf.common.get("google/protobuf/timestamp.proto"));
const protoType = protobuf.parse(PROTO, root, { keepCase: true }).root.lookupType("shop.Click");

const iso = (ts) => new Date(ts).toISOString();
const asJson = ({ id, ts, name, plan }) =>
  `{"id":${id},${JSON.stringify({ ts: iso(ts), user: { full_name: name }, plan }).slice(1)}`;
const asCsv = ({ id, ts, name, plan }) =>
  [id, iso(ts), name && `"${name.replaceAll('"', '""')}"`, plan].join();
const asAvro = ({ id, ts, name, plan }) =>
  avroType.toBuffer({ id, ts: BigInt(ts) * 1000n, user: { full_name: name }, plan });
const asProto = ({ id, ts, name, plan }) =>
  Buffer.from(
    protoType
      .encode({
        id: { low: Number(BigInt.asIntN(32, id)), high: Number(id >> 32n) },
        ts: { seconds: Math.floor(ts / 1000), nanos: (ts % 1000) * 1e6 },
        user: { full_name: name },
        plan: plan === "PAID" ? 1 : undefined,
      })
      .finish(),
  );

describeWith(["kafka"], "formats on Kafka", () => {
  const SAME = ["json", "framedJson", "avro", "protobuf", "protoFile", "csv"];
  /** These sources wait for a schema until the last test, and hold up no other. */
  const STALLED = ["rejecting", "skipping"];
  const output = uniqueName("unique");
  let topics, registry, sources, config, server, api, avroId, brokenId;
  const registerClick = () =>
    registry.register(CLICK, { references: [{ name: "shop.User", subject: "user", version: 1 }] });
  const send = (source, values) =>
    topics.send(
      sources[source].topic,
      values.map((value) => (value?.headers ? value : { value })),
    );
  async function othersCaughtUp() {
    const now = Date.now();
    const isFresh = ([name, { asOf }]) => STALLED.includes(name) || Date.parse(asOf) > now;
    await until(async () => Object.entries((await api.status()).sketches).every(isFresh), "asOf to advance");
  }

  beforeAll(async () => {
    [topics, registry] = await Promise.all([
      connectTopics(sharedKafka().brokers),
      startRegistry(`ada:${PASSWORD}`),
    ]);
    registry.register(USER, { subject: "user" });
    avroId = registerClick();
    const proto = join(tempDir(), "click.proto");
    writeFileSync(proto, PROTO);

    const byAvro = { format: "avro", registry: { url: registry.url, user: "ada", password: PASSWORD } };
    const settings = {
      json: { time: "ts" },
      framedJson: { time: "ts" },
      avro: { time: "ts", ...byAvro },
      protobuf: {
        time: "ts",
        format: "protobuf",
        registry: registry.url.replace("//", `//ada:${encodeURIComponent(PASSWORD)}@`),
      },
      protoFile: { time: "ts", format: "protobuf", proto },
      text: { format: "text" },
      outage: byAvro,
      rejecting: byAvro,
      skipping: byAvro,
      copies: byAvro,
    };
    const withTopic = async ([name, source]) => [name, { ...source, topic: await topics.create(1) }];
    sources = Object.fromEntries(await Promise.all(Object.entries(settings).map(withTopic)));
    sources.csv = { time: "ts" };
    const sketches = Object.fromEntries(
      SAME.flatMap((source) => [
        [`${source}-names`, { source, type: "hll", key: "user.full_name", by: ["plan"], window: "1h" }],
        [`${source}-ids`, { source, type: "bitmap", key: "id", by: ["plan"], window: "1h" }],
      ]),
    );
    sketches.text = { source: "text", type: "hll" };
    sketches.outage = { source: "outage", type: "bloom", key: "id", capacity: 100 };
    for (const source of STALLED) sketches[source] = { source, type: "bitmap", key: "id" };
    config = {
      kafka: { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 2 },
      sources,
      sketches,
      dedupe: { copies: { source: "copies", key: "id", within: "1h", order: "$key", output } },
    };
    // The worker's first record has an unknown schema, before any known one has shown that the registry is the right
    // one.
    await topics.send(sources.outage.topic, [{ value: framed(998, Buffer.of(1)), timestamp: "1" }]);
    await send("outage", [framed(avroId, asAvro(EVENTS[0]))]);
    brokenId = registry.register('"Nope"');
    const mixed = [brokenId, avroId, brokenId, avroId].map((id, n) => framed(id, asAvro(EVENTS[n])));
    await Promise.all(STALLED.map((source) => send(source, mixed)));
    server = await startSketchd("serve", { config });
    api = apiAt(server.url);
  });
  afterAll(() => Promise.all([server?.kill(), topics.close(), registry.close()]));

  test("the same 10,000 events give the same bytes in every format", async () => {
    const protoId = registry.register(PROTO, { schemaType: "PROTOBUF" });
    // Every other record names its schema in a header.
    const withSchema = (id, serialize, indexes?) =>
      EVENTS.map((event, n) => {
        const value = Buffer.from(serialize(event));
        return n % 2
          ? { value, headers: schemaHeader(registry.guidOf(id), indexes) }
          : framed(id, value, indexes);
      });
    await Promise.all([
      send("json", EVENTS.map(asJson)),
      send("framedJson", withSchema(registry.register("{}", { schemaType: "JSON" }), asJson)),
      send("avro", withSchema(avroId, asAvro)),
      send("protobuf", withSchema(protoId, asProto, [2, 2])),
      send("protoFile", EVENTS.map(asProto)),
      send(
        "text",
        EVENTS.map(({ name }) => name),
      ),
    ]);
    const posted = await fetch(`${server.url}/v1/sources/csv/events`, {
      method: "POST",
      headers: { "content-type": "text/csv" },
      body: ["id,ts,user.full_name,plan", ...EVENTS.map(asCsv)].join("\n"),
    });
    expect(await posted.json()).toMatchObject({ accepted: EVENTS.length, rejected: 0 });
    await othersCaughtUp();

    const slice = `where.plan=FREE&from=${DAY_START + HOUR}&to=${DAY_START + 7 * HOUR}`;
    const exportsOf = (source) =>
      Promise.all(
        ["", slice].flatMap((query) =>
          [`names/export?format=redis`, `ids/export?format=roaring`].map(async (path) => {
            const response = await fetch(`${server.url}/v1/sketches/${source}-${path}&${query}`);
            expect(response.status).toBe(200);
            return Buffer.from(await response.arrayBuffer()).toString("hex");
          }),
        ),
      );
    expect((await api.count("json-ids")).count).toBe(10_000);
    expect((await api.count("json-ids", slice)).count).toBe(1250);
    const expected = await exportsOf("json");
    for (const source of SAME.slice(1)) expect([source, await exportsOf(source)]).toEqual([source, expected]);
    expect((await api.export("text")).toString("hex")).toBe(expected[0]);
  });

  test("a registry outage shows in asOf, and costs no event; the largest long is its decimal text", async () => {
    const clicks = (id, events) => events.map((event) => framed(id, asAvro(event)));
    const asOf = async (sketch) => Date.parse((await api.status()).sketches[sketch].asOf);
    const present = async () =>
      (
        await api.contains(
          "outage",
          EVENTS.slice(0, 4).map(({ id }) => `${id}`),
        )
      ).present;
    await othersCaughtUp();
    expect((await api.contains("outage", ["9223372036854775807"])).present).toEqual([true]);

    registry.fault = "reset";
    await send("outage", clicks(avroId, [EVENTS[1]]));
    await send("outage", clicks(registerClick(), [EVENTS[2]]));
    const stalledAt = Date.now();
    await topics.send(sources.outage.topic, [
      { value: framed(999, Buffer.of(1)), timestamp: "1" },
      { value: clicks(avroId, [EVENTS[3]])[0] },
    ]);
    await until(async () => (await asOf("text")) > stalledAt + 1000, "other sources to advance");
    await until(async () => (await present())[1], "the event whose schema is cached");
    expect(await asOf("outage")).toBeLessThanOrEqual(stalledAt);
    expect(await present()).toEqual([true, true, false, false]);
    expect(server.logs).toContainEqual(
      expect.objectContaining({
        msg: "the partition waits for a schema",
        reason: expect.stringContaining(`${registry.url} does not answer`),
      }),
    );

    registry.fault = undefined;
    await othersCaughtUp();
    expect(await present()).toEqual([true, true, true, true]);
    expect(server.logs.filter(({ msg }) => msg === "rejected an event")).toMatchObject([
      { offset: 0, reason: "schema 998 is not in the registry" },
      { offset: 4, reason: "schema 999 is not in the registry" },
    ]);
    expect(JSON.stringify([server.logs, await api.status()])).not.toMatch(/sesame/);
  });

  test("dedupe compares Avro ids, whatever their schema, and forwards the records' own bytes", async () => {
    const newer = registerClick();
    const values = [
      framed(avroId, asAvro(EVENTS[0])),
      framed(newer, asAvro({ ...EVENTS[5], id: EVENTS[0].id })),
      Buffer.from("not Avro"),
      framed(newer, asAvro(EVENTS[1])),
    ];
    await topics.send(
      sources.copies.topic,
      values.map((value) => ({ key: "k", value })),
    );
    const forwarded = [];
    const consumer = topics.kafka.consumer({ groupId: uniqueName("reader"), maxWaitTimeInMs: 100 });
    try {
      await consumer.subscribe({ topic: output, fromBeginning: true });
      await consumer.run({ eachMessage: async ({ message }) => void forwarded.push(message.value) });
      await until(() => forwarded.some((value) => value.equals(values[3])), "the last record");
    } finally {
      await consumer.disconnect();
    }
    expect(forwarded).toEqual([values[0], values[2], values[3]]);
  });

  test("status names a schema that can't be read; a setting, or a reset of offsets, gets past it", async () => {
    const reason = `schema ${brokenId} can't be read: undefined type name: Nope`;
    const stall = await until(
      async () => (await api.status()).stalls?.find(({ problem }) => problem.startsWith("source rejecting")),
      "the stall to show in status",
    );
    expect(stall.problem).toContain(`${reason}; to reject such records and go on, give the source`);
    const { topic } = sources.skipping;
    expect(server.logs).toContainEqual(
      expect.objectContaining({ topic, partition: 0, offset: 0, stalled: true }),
    );

    await server.stop();
    const groupId = `${config.kafka.prefix}-workers-skipping`;
    await topics.admin.setOffsets({ groupId, topic, partitions: [{ partition: 0, offset: "3" }] });
    const { rejecting, skipping } = config.sketches;
    server = await startSketchd("serve", {
      config: {
        kafka: config.kafka,
        sources: {
          rejecting: { ...sources.rejecting, unreadableSchemas: "reject" },
          skipping: sources.skipping,
        },
        sketches: { rejecting, skipping },
      },
    });
    api = apiAt(server.url);
    await api.caughtUp();
    expect(await api.status()).toMatchObject({
      sketches: { rejecting: { added: 2 }, skipping: { added: 1 } },
      sources: { rejecting: { rejected: 2 }, skipping: { rejected: 0 } },
    });
    expect(server.logs).toContainEqual(expect.objectContaining({ msg: "rejected an event", reason }));
  });
});
