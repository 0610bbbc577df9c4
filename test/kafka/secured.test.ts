import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { createServer } from "node:tls";
import { parseArgs } from "node:util";
import { parseConfig, watchSecrets } from "@sketchd/runtime";
import { AclOperationTypes, AclPermissionTypes, AclResourceTypes, ResourcePatternTypes } from "kafkajs";
import { Client } from "../../packages/kafka/src/client/client.ts";
import { Cluster } from "../../packages/kafka/src/client/cluster.ts";
import {
  apiAt,
  asMessages,
  configFile,
  connectTopics,
  describeWith,
  processesPerTest,
  runSketchd,
  tempDir,
  until,
} from "../support/index.ts";
import { fetchOnce } from "../support/kafka/fetch.ts";
import { CLIENT_SECRET, startTokenEndpoint } from "../support/kafka/oauth.ts";
import { PASSWORD, SHORT_SESSION_MS, startSecuredKafka } from "../support/kafka/secured.ts";
import { mountSecret } from "../support/mounted-secret.ts";

/** Shorter than the broker's longest session, so that each session ends with its token. */
const TOKEN_SECONDS = 7;
/** The number that pino logs for this level. */
const INFO = 30;
/** Every JWT starts with "eyJ". */
const SECRETS = `${PASSWORD}|${CLIENT_SECRET.slice(0, 12)}|eyJ\\w{10}|PRIVATE KEY`;

const OPTIONS = {
  ...each("bootstrap-server command-config topic partitions replication-factor", { type: "string" }),
  ...each("allow-principal group transactional-id resource-pattern-type", { type: "string" }),
  ...each("config operation", { type: "string", multiple: true }),
  ...each("create if-not-exists add", { type: "boolean" }),
};

function each(names: string, option: object) {
  return Object.fromEntries(names.split(" ").map((name) => [name, option]));
}

/** What `check --plan` prints, with its words split by a real shell. */
async function planOf(config: object) {
  const { code, stdout, stderr } = await runSketchd(["check", "--plan", "--config", configFile(config)]);
  expect([code, stderr]).toEqual([0, ""]);
  const tools = ["topics", "acls"].map((tool) => `alias kafka-${tool}.sh=words\n`).join("");
  const split = execFileSync("sh", { input: `words() { printf '%s\\t' "$@"; echo; }\n${tools}${stdout}` });
  const commands = String(split)
    .trimEnd()
    .split("\t\n")
    .map((line) => parseArgs({ args: line.split("\t"), options: OPTIONS }).values);
  const topics = commands
    .filter(({ create }) => create)
    .map((command) => ({
      topic: command.topic,
      numPartitions: Number(command.partitions),
      replicationFactor: Number(command["replication-factor"]),
      configEntries: command.config.map((pair) => pair.split("=")).map(([name, value]) => ({ name, value })),
    }));
  const acls = commands
    .filter(({ add }) => add)
    .flatMap((command) => {
      const type = ["topic", "group", "transactional-id"].find((flag) => flag in command)!;
      return command.operation.map((operation) => ({
        principal: command["allow-principal"],
        host: "*",
        permissionType: AclPermissionTypes.ALLOW,
        operation: AclOperationTypes[operation.replace(/\B[A-Z]/, "_$&").toUpperCase()],
        resourceType: AclResourceTypes[type.replace("-", "_").toUpperCase()],
        resourceName: command[type],
        resourcePatternType:
          ResourcePatternTypes[(command["resource-pattern-type"] ?? "literal").toUpperCase()],
      }));
    });
  return { text: stdout, topics, acls };
}

test("--plan needs no broker, names each thing once, and leaves out what is not used", async () => {
  const sasl = { mechanism: "plain", username: "o'hara $(x)", password: PASSWORD };
  const { text, topics, acls } = await planOf({
    kafka: { brokers: ["127.0.0.1:1"], prefix: "p", shards: 5, ssl: true, sasl, createTopics: false },
    sources: {
      a: { topic: "in", deadLetter: "dead" },
      b: { topic: "in", deadLetter: "dead" },
      idle: { topic: "unread", deadLetter: "unwritten" },
    },
    sketches: { a: { source: "a", type: "hll", key: "id" }, b: { source: "b", type: "hll", key: "id" } },
  });
  expect(topics.map((each) => `${each.topic} ${each.numPartitions}x${each.replicationFactor}`)).toEqual([
    "p-deltas 5x3",
    "p-state 5x3",
    "p-catalog 1x3",
    "dead 5x3",
  ]);
  expect(topics[0].configEntries).toContainEqual({ name: "min.insync.replicas", value: "2" });
  expect(acls.filter(({ resourceName }) => resourceName === "in")).toHaveLength(1);
  expect(new Set(acls.map(({ principal }) => principal))).toEqual(new Set([`User:${sasl.username}`]));
  expect(text).not.toMatch(new RegExp(`unread|unwritten|idle|${PASSWORD}`));

  const standalone = await runSketchd(["check", "--plan", "--config", configFile({})]);
  expect(standalone).toMatchObject({ code: 1, stderr: expect.stringContaining("no kafka section") });
});

describeWith(["java"], "a secured Kafka", () => {
  const start = processesPerTest();
  let broker: Awaited<ReturnType<typeof startSecuredKafka>>;
  let topics: Awaited<ReturnType<typeof connectTopics>>;
  let endpoint: Awaited<ReturnType<typeof startTokenEndpoint>>;
  beforeAll(async () => {
    broker = await startSecuredKafka(["ada", "bob", "eve", "nobody"]);
    topics = await connectTopics(broker.plainBrokers);
    endpoint = await startTokenEndpoint(broker.sign, TOKEN_SECONDS);
  });
  afterAll(async () => {
    endpoint?.close();
    await topics?.close();
    await broker?.stop();
  });

  const sketches = { users: { source: "clicks", type: "hll", key: "user" } };
  const layout = { shards: 1, replicationFactor: 1, createTopics: false };
  const loginOf = (username: string, mechanism = "scram-sha-512") => ({
    brokers: broker.saslBrokers,
    ssl: { ca: broker.files.ca },
    sasl: { mechanism, username, password: PASSWORD },
  });
  const oauthOf = (sasl: object) => ({ ...loginOf(""), sasl: { mechanism: "oauthbearer", ...sasl } });
  const clientOf = (clientId: string, more = {}) =>
    oauthOf({ tokenUrl: endpoint.tokenUrl, clientId, clientSecret: CLIENT_SECRET, ...more });
  function writeToken(token: string, tokenFile = join(tempDir(), "token")) {
    writeFileSync(`${tokenFile}.new`, `${token}\n`);
    renameSync(`${tokenFile}.new`, tokenFile);
    return tokenFile;
  }
  const certified = (pair = broker.files.client) => ({
    brokers: broker.tlsBrokers,
    ssl: { ca: broker.files.ca, ...pair },
  });
  const offsetsOf = async (topic: string) => (await topics.admin.fetchTopicOffsets(topic))[0];

  async function apply(plan: Partial<Awaited<ReturnType<typeof planOf>>>) {
    const { admin } = topics;
    if (plan.topics) await admin.createTopics({ topics: plan.topics, waitForLeaders: false });
    if (plan.acls) await admin.createAcls({ acl: plan.acls });
    for (const { topic } of plan.topics ?? []) await until(() => offsetsOf(topic), topic);
    for (const acl of plan.acls ?? [])
      await until(async () => (await admin.describeAcls(acl)).resources.length > 0, "an ACL");
  }

  /** Starts a role that is expected to fail, and returns its last line of errors. */
  async function refusalOf(config: object, role = "query") {
    const args = [role, "--port", "0", "--log-level", "debug", "--config", configFile(config)];
    const { code, stdout, stderr } = await runSketchd(args);
    expect(code).toBe(1);
    expect(stdout + stderr).not.toMatch(new RegExp(`${SECRETS}|^\\s+at `, "m"));
    return stderr.trimEnd().split("\n").at(-1);
  }

  test("the pipeline runs on what --plan printed, and uses all of it", async () => {
    const [clicks, theirClicks, orders] = await Promise.all([1, 1, 1].map((one) => topics.create(one)));
    const ticks = { ...sketches.users, window: "1s" };
    const us = {
      region: "us",
      kafka: { ...loginOf("bob", "plain"), prefix: "us", shards: 1 },
      sources: { clicks: { topic: theirClicks } },
      sketches: { ...sketches, ticks },
    };
    const stage = { key: "user", within: "1h", order: false };
    const eu = {
      region: "eu",
      kafka: { ...loginOf("ada"), prefix: "eu", ...layout },
      peers: { us: { ...certified(), prefix: "us" } },
      sources: { clicks: { topic: clicks, deadLetter: "dead" }, orders: { topic: orders } },
      sketches: { ...sketches, ticks },
      dedupe: {
        own: { ...stage, source: "clicks", output: "unique-clicks" },
        far: { ...stage, source: "orders", output: "unique-orders", regions: ["us"] },
      },
      outputs: { all: { sketch: "ticks", step: "1s", topic: "rows" } },
    };
    const [plan, theirPlan] = await Promise.all([planOf(eu), planOf(us)]);
    // The other region makes its own topics.
    await Promise.all([apply(plan), apply({ acls: theirPlan.acls })]);
    const events = (...users: string[]) => asMessages(users.map((user) => ({ user })));
    await topics.send(clicks, [...events("a", "b", "a"), { value: "{" }]);
    await topics.send(theirClicks, events("b", "c"));
    await topics.send(orders, events("x", "x"));

    const checkpointOf = ({ url }) =>
      until(async () => (await apiAt(url).status()).shards[0].checkpointOffset, "a checkpoint");
    const counts = ({ url }, count: number) =>
      until(async () => (await apiAt(url).count("users")).count === count, `a count of ${count}`, 30_000);
    const peer = await start("serve", { config: us });
    await checkpointOf(peer);
    await peer.stop();

    const first = await start("serve", { config: eu });
    await counts(first, 3);
    for (const dedupe of ["own", "far"]) {
      const duplicates = `sketchd_dedupe_events_total{dedupe="${dedupe}",outcome="duplicate"}`;
      await until(async () => (await apiAt(first.url).metric(duplicates)) === 1, `stage ${dedupe}`);
    }
    expect((await offsetsOf("dead")).high).toBe("1");
    const checkpoint = await checkpointOf(first);
    expect(await first.stop()).toBe(0);

    // The disk is empty, so this process restores from the state topics.
    const second = await start("serve", { config: eu });
    await apiAt(second.url).post("clicks", [{ user: "d" }]);
    await counts(second, 4);
    // The count needs only the restored shard. Status also needs the source, whose connections may still be logging in.
    await apiAt(second.url).caughtUp();
    const status = await apiAt(second.url).status();
    expect(status.shards[0].checkpointOffset).toBeGreaterThanOrEqual(checkpoint);
    expect(status.sources.clicks).toMatchObject({ partitions: 1, rejected: 1 });
    expect(status.peers.us.problems).toEqual([]);
    expect(JSON.stringify(status)).not.toMatch(/"error"|denies|ACL/);
    await until(async () => (await offsetsOf("eu-dedupe-own-routed")).low > "0", "a trimmed topic");

    // Leaves out the requests with which a process probes its ACLs.
    const used = () => broker.decisions().filter((line) => !/for (Heartbeat|EndTxn)$/.test(line));
    const unused = (lines: string[]) =>
      plan.acls.filter(({ principal, operation, resourceName, resourcePatternType }) => {
        const name = resourceName + (resourcePatternType === ResourcePatternTypes.PREFIXED ? "0" : "");
        const verb = Object.keys(AclOperationTypes).find((key) => AclOperationTypes[key] === operation);
        const begin = `${principal} Allowed ${verb} `;
        return !lines.some((line) => line.startsWith(begin) && line.includes(` ${name} for `));
      });
    await until(() => unused(used()).length === 0, "every ACL to be used", 10_000).catch(() => {});
    expect(unused(used())).toEqual([]);
    expect(used().filter((line) => line.includes(" Denied "))).toEqual([]);
    const logs = [peer, first, second].flatMap(({ logs }) => logs);
    expect(JSON.stringify([logs, status])).not.toMatch(new RegExp(`${PASSWORD}|PRIVATE KEY|ACL`));
  });

  test("what is missing is named at start, and nothing is created", async () => {
    const config = {
      kafka: { ...loginOf("eve", "scram-sha-256"), prefix: "eve", ...layout },
      peers: { us: { ...loginOf("eve"), prefix: "far" } },
      sources: { clicks: { topic: await topics.create(1) } },
      sketches,
    };
    const plan = await planOf(config);
    const named = (pattern: RegExp) => plan.acls.filter(({ resourceName }) => pattern.test(resourceName));
    const ofStart = [
      ...named(/^eve-state-$/),
      ...named(/^eve-deltas$/).filter(({ operation }) => operation === AclOperationTypes.DELETE),
    ];
    const [ofWorker, ofPeer] = [named(/workers/), named(/^far-state$/)];
    const withheld = [...ofStart, ...ofWorker, ...ofPeer];
    // Describe is enough to find the coordinator, and no more.
    const describing = [ofStart[0], ...ofWorker].map((acl) => ({
      ...acl,
      operation: AclOperationTypes.DESCRIBE,
    }));
    expect(await runSketchd(["check", "--config", configFile(config)])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("Kafka denies Read on topic eve-catalog."),
    });
    await apply({ acls: [...plan.acls.filter((acl) => !withheld.includes(acl)), ...describing] });
    expect(await refusalOf(config)).toMatch(
      /^sketchd: Kafka denies Delete on topic eve-deltas; Write on transactional-id eve-state-\*\. "sketchd check --plan"/,
    );

    await apply({ acls: ofStart });
    expect(await refusalOf(config)).toMatch(
      /Topic eve-deltas does not exist, and kafka.createTopics is false.* --topic eve-deltas --partitions 1 /,
    );
    expect(await refusalOf({ ...config, kafka: { ...config.kafka, createTopics: true } })).toContain(
      "Kafka denies Create on topic eve-deltas",
    );
    expect((await topics.admin.listTopics()).filter((name) => name.startsWith("eve-"))).toEqual([]);

    await apply({ topics: plan.topics });
    expect(await refusalOf(config, "worker")).toContain("Kafka denies Read on group eve-workers-clicks.");

    await apply({ acls: ofWorker });
    const server = await start("serve", { config });
    const { problem } = await until(() => server.logs.find((line) => line.problem), "the peer's problem");
    expect(problem).toContain("The Kafka of peers.us denies Read on topic far-state.");

    // An ACL that is removed later doesn't stop the process, and is reported too.
    const { topic } = config.sources.clicks;
    const ofSource = named(new RegExp(topic));
    const api = apiAt(server.url);
    await api.caughtUp();
    await topics.admin.deleteAcls({ filters: ofSource });
    await until(async () => {
      await topics.send(topic, asMessages([{ user: "a" }]));
      return server.logs.some(({ msg }) => /Can't read topic .* an ACL is missing/.test(String(msg)));
    }, "a warning");
    await topics.send(topic, asMessages([{ user: "b" }]));
    await apply({ acls: ofSource });
    await until(async () => (await api.count("users")).count === 2, "both users");
  });

  test("each wrong setting gets a line that names it", async () => {
    const { stranger } = broker.files;
    const login = loginOf("nobody");
    const wrong = (mechanism: string) => ({
      ...login,
      sasl: { ...login.sasl, mechanism, password: `${PASSWORD}!` },
    });
    const cases = [
      [{ ...login, brokers: broker.plainBrokers }, "if the port has no TLS, remove kafka.ssl"],
      [{ ...login, sasl: undefined }, "if the port needs SASL, set kafka.sasl"],
      [wrong("plain"), "refuses the username or password in kafka.sasl (PLAIN)"],
      [wrong("scram-sha-512"), "refuses the username or password in kafka.sasl (SCRAM-SHA-512)"],
      [{ ...login, ssl: true }, "certificate is not trusted"],
      [{ ...login, brokers: [login.brokers[0].replace("127.0.0.1", "localhost")] }, "is for another host"],
      [{ ...login, ssl: undefined }, "the port speaks TLS; set kafka.ssl"],
      [{ ...login, ...certified() }, "the port has no SASL; remove kafka.sasl"],
      [certified({}), "client certificate"],
      [certified({ cert: stranger.cert, key: stranger.key }), "client certificate"],
      [
        clientOf("nobody", { clientSecret: `${CLIENT_SECRET}!` }),
        "refuses the clientId, clientSecret or scope in kafka.sasl (invalid_client)",
      ],
      [
        clientOf("nobody", { scope: "another-audience" }),
        'it refuses the token from kafka.sasl.tokenUrl: {"status":"invalid_token"}',
      ],
      [
        oauthOf({ tokenFile: writeToken(broker.sign("nobody", -1).token) }),
        "the token in kafka.sasl.tokenFile expired at 20",
      ],
      [login, "Kafka denies Read, Write, Delete, DescribeConfigs on topic sketchd-deltas; "],
    ];
    const lines = await Promise.all(cases.map(([kafka]) => refusalOf({ kafka })));
    expect(lines).toEqual(cases.map(([, text]) => expect.stringContaining(text)));
  });

  const quiet = { debug() {}, info() {}, warn() {}, error() {} };

  test("no request fails when a SASL session ends", async () => {
    const settings = { ...loginOf("ada", "scram-sha-256"), ssl: { ca: readFileSync(broker.files.ca) } };
    const cluster = new Cluster(settings.brokers, quiet, settings);
    const topic = await topics.create(1);
    const { acls } = await planOf({ kafka: loginOf("ada"), sources: { clicks: { topic } }, sketches });
    await apply({ acls });
    const client = new Client(cluster, topic);
    const poll = { maxWaitMs: SHORT_SESSION_MS / 20, maxBytes: 1 };
    // Two loops keep a request in flight whenever the connection is replaced. No request is retried.
    async function keepAsking() {
      for (let asked = 0; asked < 20; asked++)
        expect((await fetchOnce(client, 0, 0, poll)).bytes).toHaveLength(0);
    }
    await Promise.all([keepAsking(), keepAsking()]).finally(() => cluster.close());
  });

  test("a pipeline and its peer work across the expiries of their tokens", async () => {
    const [clicks, theirClicks] = await Promise.all([topics.create(1), topics.create(1)]);
    const far = {
      region: "far",
      kafka: { brokers: broker.plainBrokers, prefix: "oauth-far", shards: 1 },
      sources: { clicks: { topic: theirClicks } },
      sketches,
    };
    const near = {
      region: "near",
      kafka: { ...clientOf("near", { extensions: { logicalCluster: "lkc-1" } }), prefix: "oauth", ...layout },
      peers: { far: { ...clientOf("guest"), prefix: "oauth-far" } },
      sources: { clicks: { topic: clicks } },
      sketches,
    };
    await Promise.all([start("serve", { config: far }), planOf(near).then(apply)]);
    const server = await start("serve", { config: near });
    const api = apiAt(server.url);

    let users = 0;
    async function countMore() {
      for (const topic of [clicks, theirClicks])
        await topics.send(topic, asMessages([{ user: `u${++users}` }]));
      await until(async () => (await api.count("users")).count === users, `${users} users`);
    }
    async function members() {
      const ids = ["oauth-mergers", "oauth-workers-clicks", "oauth-replicators-far"];
      const { groups } = await topics.admin.describeGroups(ids);
      return groups.flatMap((group) => group.members.map(({ memberId }) => memberId)).sort();
    }
    await countMore();
    const [before, logged, since] = [await members(), server.logs.length, Date.now()];
    expect(before).toHaveLength(3);

    endpoint.failOnce.add("near");
    const expiries = (client: string) =>
      endpoint.issuedTo(client).filter(({ expiresAt }) => expiresAt > since && expiresAt < Date.now()).length;
    // The third token to expire is one that was issued after the endpoint's failure.
    for (const count of [1, 2, 3]) {
      await until(() => expiries("near") >= count && expiries("guest") >= count, `expiry ${count}`);
      await countMore();
    }
    expect(await members()).toEqual(before);
    const warnings = server.logs.slice(logged).filter(({ level }) => level !== INFO);
    expect(warnings).toMatchObject([
      { reason: "kafka.sasl.tokenUrl answers HTTP 503 without an access token" },
    ]);
    // The connections share their tokens: there is one for each half of a lifetime, less the rounding of `exp`.
    const ends = endpoint.issuedTo("near").map(({ expiresAt }) => expiresAt);
    for (let at = 1; at < ends.length; at++) expect(ends[at] - ends[at - 1]).toBeGreaterThanOrEqual(2000);
    expect(JSON.stringify([server.logs, await api.status()])).not.toMatch(new RegExp(SECRETS));
  });

  test("a token file is read for each login, and a long poll outlasts its session", async () => {
    const topic = await topics.create(1);
    const { acls } = await planOf({ kafka: loginOf("ada"), sources: { clicks: { topic } }, sketches });
    await apply({ acls });
    const { token, expiresAt } = broker.sign("ada", 3);
    const tokenFile = writeToken(token);
    const settings = { ...oauthOf({ tokenFile }), ssl: { ca: readFileSync(broker.files.ca) } };
    const stalls: string[] = [];
    const log = { ...quiet, warn: ({ stalled }, message: string) => stalled && stalls.push(message) };
    const cluster = new Cluster(settings.brokers, log, settings);
    const client = new Client(cluster, topic);
    try {
      await fetchOnce(client, 0, 0, { maxWaitMs: expiresAt - Date.now() + 200, maxBytes: 1 });
      expect(Date.now()).toBeGreaterThan(expiresAt);

      rmSync(tokenFile);
      const found = client.retry("look", client.metadata);
      await until(() => stalls.length > 0, "a stall");
      expect(stalls[0]).toContain("kafka.sasl.tokenFile cannot be read (ENOENT)");
      writeToken(broker.sign("ada", 60).token, tokenFile);
      expect((await found).topic.name).toBe(topic);
    } finally {
      cluster.close();
    }
  });

  test("new connections use a replaced authority and client certificate, of a peer too", async () => {
    const { ca, client, stranger } = broker.files;
    const texts = (paths) =>
      Object.fromEntries(Object.entries(paths).map(([name, path]) => [name, readFileSync(path, "utf8")]));
    const { path, update } = mountSecret(
      texts({ ca: stranger.cert, cert: stranger.cert, key: stranger.key }),
    );
    const kafka = {
      brokers: broker.tlsBrokers,
      ssl: { ca: path("ca"), cert: path("cert"), key: path("key") },
    };
    const config = parseConfig(JSON.stringify({ kafka, peers: { us: kafka } }), "s.yaml");
    const stop = new AbortController();
    watchSecrets(config, [], quiet, stop.signal);
    const clusters = [config.kafka, config.peers.get("us")].map(
      (each) => new Cluster(each.brokers, quiet, each),
    );
    const outcomeOf = (cluster) => new Client(cluster, "any").metadata().then(() => "allowed", String);
    const allSay = (pattern: RegExp) =>
      until(
        async () => (await Promise.all(clusters.map(outcomeOf))).every((text) => pattern.test(text)),
        `${pattern}`,
        30_000,
      );
    try {
      await allSay(/certificate is not trusted/);
      update(texts({ ca }));
      await allSay(/client certificate/);
      update(texts({ cert: client.cert, key: client.key }));
      // Only a broker that has accepted the connection consults its ACLs.
      await allSay(/allowed|authoriz|ACL/i);
    } finally {
      stop.abort();
      for (const cluster of clusters) cluster.close();
    }
  });

  test("the host's name is sent, for proxies that route by it", async () => {
    let name: string | undefined;
    const server = createServer({ SNICallback: (sent, done) => done(new Error((name = sent))) });
    await once(server.listen(0, "127.0.0.1"), "listening");
    const cluster = new Cluster([`localhost:${(server.address() as AddressInfo).port}`], quiet, { ssl: {} });
    await expect(new Client(cluster, "any").metadata()).rejects.toThrow();
    cluster.close();
    server.close();
    expect(name).toBe("localhost");
  });
});
