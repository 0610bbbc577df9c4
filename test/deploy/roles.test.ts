import { randomUUID } from "node:crypto";
import { readdirSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Redis } from "ioredis";
import { Agent, request } from "undici";
import {
  asMessages,
  connectTopics,
  describeWith,
  sharedKafka,
  tempDir,
  uniqueName,
  until,
} from "../support/index.ts";
import { spawnServer } from "../support/server-process.ts";
import { BUNDLE } from "../support/sketchd.ts";
import { example, named, render, run } from "./chart.ts";
import { certificate, containersOf } from "./node.ts";

const ROLES = ["worker", "merger", "query", "replicator", "dedupe"];
const tokens = { readToken: randomUUID(), writeToken: randomUUID(), clusterToken: randomUUID() };

describeWith(
  ["helm", "kafka", "openssl"],
  "the two-region example, started as the chart would start it",
  () => {
    const processes = [];
    let topics, dispatcher, ca, eu, us;

    function start({ args, env }) {
      const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
      const command = ["env", "-i", ...variables, process.execPath, BUNDLE, ...args];
      processes.push(spawnServer(command, join(tempDir(), "log"), "listening"));
      return processes.at(-1).ready;
    }

    async function get(url: string, token?: string): Promise<string> {
      const headers = token ? { authorization: `Bearer ${token}` } : {};
      const { statusCode, body } = await request(url, { dispatcher, headers });
      const text = await body.text();
      if (statusCode !== 200) throw new Error(`${url}: ${statusCode} ${text}`);
      return text;
    }

    const ask = async (path: string) =>
      JSON.parse(await get(eu.test.env.SKETCHD_URL + path, tokens.readToken));
    const helmTest = ({ command, env }) => run(process.execPath, command.slice(1), { env });

    beforeAll(async () => {
      const { brokers } = sharedKafka();
      topics = await connectTopics(brokers);
      const secrets = { "sketchd-tokens": tokens, "sketchd-tls": certificate() };
      ca = secrets["sketchd-tls"]["ca.crt"];
      dispatcher = new Agent({ connect: { ca } });

      // The regions share the run's broker, so each has its own prefix and topics.
      const stem = uniqueName("chart");
      async function region(name: string, peer: string, values: object) {
        const topic = await topics.create(2);
        const config = {
          region: name,
          kafka: { brokers, prefix: `${stem}-${name}`, shards: 2, replicationFactor: 1 },
          peers: { [peer]: { brokers, prefix: `${stem}-${peer}` } },
          sources: { clicks: { topic } },
          dedupe: { clicks: { output: `${stem}-${name}-unique`, regions: [name] } },
        };
        const objects = await render(example("common"), { config }, values);
        return { ...(await containersOf(objects, secrets)), objects, topic };
      }
      [eu, us] = await Promise.all([
        region("eu", "us", {
          tls: { secret: "sketchd-tls" },
          query: { redis: true },
          serviceMonitor: { enabled: true },
          keda: { enabled: true },
          rackFrom: "node",
          backup: { enabled: true, existingClaim: "backups", keep: 2 },
        }),
        region("us", "eu", {}),
      ]);
      const click = (id: string, user: string) => ({ id, user, page: "/" });
      await topics.send(eu.topic, asMessages([click("1", "ada"), click("1", "ada"), click("2", "bob")]));
      await topics.send(us.topic, asMessages([click("3", "ada"), click("4", "cy")]));
      await Promise.all([...ROLES.map((role) => eu[role]), us.worker, us.merger, us.query].map(start));
    });

    afterAll(() =>
      Promise.all([...processes.map((each) => each.kill()), topics?.close(), dispatcher?.destroy()]),
    );

    test("every role passes its probes, which have no token", async () => {
      const probes = [...ROLES.flatMap((role) => eu[role].probes), ...us.merger.probes];
      expect(probes).toHaveLength(18);
      for (const probe of probes) await until(() => get(probe), probe);
    });

    test("events of both regions' topics are counted through the query Service", async () => {
      await until(async () => (await ask("/v1/sketches/visitors/count")).count === 3, "ada, bob and cy");
      const { shards } = await ask("/v1/status");
      expect(shards.map(({ owner }) => owner)).toEqual(
        Array(2).fill(`https://127.0.0.1:${eu.merger.ports.http}`),
      );
    });

    test("`helm test` passes with TLS and without, and adds to no sketch of the user's", async () => {
      const added = async () => {
        const { sketches } = await ask("/v1/status");
        return Object.fromEntries(Object.entries(sketches).map(([name, sketch]) => [name, sketch.added]));
      };
      await until(async () => (await added()).seen === 3, "the topic's events");
      for (const { stdout } of await Promise.all([helmTest(eu.test), helmTest(us.test)]))
        expect(stdout).toMatch(/and 500 after/);
      expect(await added()).toEqual({ seen: 3, visitors: 3, "helm-test": 500 });
    });

    test("`helm test` fails if it can't write", async () => {
      const env = { ...us.test.env, WRITE_TOKEN_FILE: us.test.env.READ_TOKEN_FILE };
      await expect(helmTest({ ...us.test, env })).rejects.toMatchObject({
        code: 1,
        stderr: expect.stringContaining("403"),
      });
    });

    test("the ServiceMonitor's token opens every role's metrics, where dedupe has dropped the copy", async () => {
      const [endpoint] = named(eu.objects, "ServiceMonitor", "sketchd").spec.endpoints;
      const { scheme, port, path, authorization } = endpoint;
      const scrape = (role: string) =>
        get(`${scheme}://127.0.0.1:${eu[role].ports[port]}${path}`, tokens[authorization.credentials.key]);
      for (const role of ROLES) expect(await scrape(role)).toContain("process_cpu_seconds_total");
      await until(async () => /outcome="duplicate".*\} 1$/m.test(await scrape("dedupe")), "one duplicate");
    });

    test("the group that KEDA watches has the workers' offsets", async () => {
      const [{ metadata }] = named(eu.objects, "ScaledObject", "sketchd-worker").spec.triggers;
      const [{ partitions }] = await topics.admin.fetchOffsets({
        groupId: metadata.consumerGroup,
        topics: [metadata.topic],
      });
      expect(partitions.reduce((sum, { offset }) => sum + Math.max(0, Number(offset)), 0)).toBe(3);
    });

    test("Redis clients are served", async () => {
      const options = { password: tokens.writeToken, tls: { ca }, retryStrategy: null };
      const redis = new Redis(eu.query.ports.redis, "127.0.0.1", options);
      try {
        await redis.pfadd("key", "a", "b");
        expect(await redis.pfcount("key")).toBe(2);
      } finally {
        redis.disconnect();
      }
    });

    test("the backup job keeps the newest backups, and deletes none when it fails", async () => {
      const { command, env, cwd } = eu.backup;
      const bin = tempDir();
      symlinkSync(BUNDLE, join(bin, "sketchd"));
      const PATH = [bin, dirname(process.execPath), process.env.PATH].join(":");
      const backUp = (more = {}) =>
        run(command[0], command.slice(1), { cwd, env: { ...env, PATH, ...more } });

      const [oldest, older, old] = [1, 2, 3].map((day) => `sketchd-2020010${day}T030000Z.backup`);
      const [abandoned, underWay] = [`${oldest}.0a.partial`, `${old}.0b.partial`];
      const others = ["sketchd-2-20190101T030000Z.backup", "sketchd-before-the-move.backup", underWay];
      for (const file of [oldest, older, old, abandoned, ...others]) writeFileSync(join(cwd, file), "");
      utimesSync(join(cwd, abandoned), 0, 0);
      const backups = () =>
        readdirSync(cwd)
          .filter((file) => !others.includes(file))
          .sort();

      await expect(backUp({ WRITE_TOKEN_FILE: eu.test.env.READ_TOKEN_FILE })).rejects.toMatchObject({
        code: 1,
      });
      expect(backups()).toEqual([oldest, older, old]);

      expect((await backUp()).stderr).toContain('Backed up 2 shards, dedupe "clicks"');
      expect(backups()).toEqual([old, expect.stringMatching(/^sketchd-\d{8}T\d{6}Z\.backup$/)]);
      expect(readdirSync(cwd)).toEqual(expect.arrayContaining(others));
    });

    test("a changed Secret rotates every token in the running roles", async () => {
      const next = { readToken: randomUUID(), writeToken: randomUUID(), clusterToken: randomUUID() };
      const metrics = ROLES.map((role) => `https://127.0.0.1:${eu[role].ports.http}/metrics`);
      const old = { ...tokens };
      const change = (textOf) => {
        for (const key of Object.keys(tokens)) tokens[key] = textOf(key);
        for (const pod of [...ROLES, "test"]) eu[pod].mount();
      };

      change((key) => `${old[key]}\n${next[key]}\n`);
      for (const url of metrics) await until(() => get(url, next.readToken), "the new token to be accepted");
      expect((await helmTest(eu.test)).stdout).toMatch(/and 500 after/);

      change((key) => next[key]);
      const isRefused = (url: string) =>
        get(url, old.readToken).catch(({ message }) => message.includes(": 401"));
      for (const url of metrics)
        await until(async () => (await isRefused(url)) === true, "the old token to go");
      expect((await helmTest(eu.test)).stdout).toMatch(/and 500 after/);
    });
  },
);
