import { once } from "node:events";
import { request } from "node:http";
import {
  apiAt,
  configFile,
  freePort,
  processesPerTest,
  runSketchd,
  tempDir,
  until,
} from "../support/index.ts";

const start = processesPerTest();

const config = {
  sources: { clicks: {} },
  sketches: {
    ids: { source: "clicks", type: "hll", key: "id", by: ["post"] },
    seen: { source: "clicks", type: "bloom", key: "id", capacity: 1000 },
    // Large groups, so that the posts add up to enough bytes for checkpoints.
    fat: { source: "clicks", type: "hll", key: "id", by: ["post", "padding"] },
  },
};

test("nothing acknowledged is lost to kill -9, before or after a checkpoint", async () => {
  const dataDir = tempDir();
  const acknowledged = [];
  const idsOf = (post) => Array.from({ length: 200 }, (_, index) => `${post}-${index}`);
  let posts = 0;

  const killWhen = [() => true, ({ checkpointOffset }) => checkpointOffset > 0, () => true];
  for (const isTime of killWhen) {
    const server = await start("serve", { config, dataDir });
    const api = apiAt(server.url);
    const before = acknowledged.length;
    const postUntilKilled = async () => {
      for (;;) {
        const post = posts++;
        await api.post(
          "clicks",
          idsOf(post).map((id) => ({ id, post, padding: id.padEnd(4000) })),
        );
        acknowledged.push(post);
      }
    };
    const clients = Promise.allSettled([postUntilKilled(), postUntilKilled(), postUntilKilled()]);
    await until(
      async () => acknowledged.length > before + 5 && isTime((await api.status()).shards[0]),
      "the time to kill",
    );
    await server.kill();
    await clients;
  }

  const api = apiAt((await start("serve", { config, dataDir })).url);
  const { rows } = await api.count("ids", "by=post");
  const counts = new Map(rows.map(({ group, count }) => [Number(group.post), count]));
  expect(acknowledged.filter((post) => counts.get(post) !== 200)).toEqual([]);
  expect((await api.contains("seen", acknowledged.flatMap(idsOf))).present.indexOf(false)).toBe(-1);
});

test("the demo prints what to try, and has something to count", async () => {
  const demo = await start("demo", {});
  await until(() => demo.printed.some((line) => line.includes("sketchd count")), "the suggestions");
  expect((await apiAt(demo.url).count("visitors")).count).toBeGreaterThan(1000);
  expect(await demo.stop()).toBe(0);
});

test("a post that never ends does not delay a stop", async () => {
  const server = await start("serve", { config });
  const headers = { "content-type": "application/x-ndjson", expect: "100-continue" };
  const post = request(`${server.url}/v1/sources/clicks/events`, { method: "POST", headers }).on(
    "error",
    () => {},
  );
  await once(post, "continue");
  post.write("{");
  expect(await server.stop()).toBe(0);
  expect(server.logs.at(-1).msg).toBe("released the shard");
});

test("a request under another site's name is refused", async () => {
  const { url } = await start("serve", { config });
  const [response] = await once(
    request(`${url}/v1/sketches`, { headers: { host: "evil.example" } }).end(),
    "response",
  );
  expect([response.resume().statusCode, response.headers["content-type"]]).toEqual([
    403,
    expect.stringContaining("problem+json"),
  ]);
});

describe("a start that can't work says why in one line", () => {
  async function expectRefusal(args, message, env) {
    const { code, stdout, stderr } = await runSketchd([...args, "--data-dir", tempDir()], env);
    expect({ code, stdout, lines: stderr.trimEnd().split("\n") }).toEqual({
      code: 1,
      stdout: "",
      lines: [expect.stringMatching(message)],
    });
  }
  const serve = (settings, ...args) => ["serve", "--config", configFile(settings), ...args];

  test("a bad setting", () =>
    expectRefusal(serve({ ...config, regoin: "eu" }), /sketchd\.yaml:\d+: regoin is not a setting/));
  test("a missing file", () =>
    expectRefusal(["serve", "--config", "absent.yaml"], /cannot read the configuration.*absent\.yaml/));
  test("a bad variable", () =>
    expectRefusal(serve(config), /SKETCHD_PORT.*0 to 65535/, { SKETCHD_PORT: "http" }));
  test("an open address", () =>
    expectRefusal(serve(config, "--host", "0.0.0.0"), /0.0.0.0 is refused.*auth section/));
  test("a role with no Kafka", () =>
    expectRefusal(["worker", "--config", configFile(config)], /needs --config with a kafka section/));

  test("a taken port", async () => {
    const { port } = new URL((await start("serve", { config })).url);
    await expectRefusal(serve(config, "--port", port), new RegExp(`port ${port}: it is in use`));
  });

  test("an unreachable broker", async () => {
    const broker = `127.0.0.1:${await freePort()}`;
    await expectRefusal(serve({ ...config, kafka: { brokers: [broker] } }), new RegExp(broker));
  });

  test("a data directory that is in use, or holds a sketch with another signature", async () => {
    const dataDir = tempDir();
    const first = await start("serve", { config, dataDir });
    await expect(start("serve", { config, dataDir })).rejects.toThrow(/did not start:\n[^\n]*another[^\n]*$/);
    await first.stop();
    const sketches = { ids: { ...config.sketches.ids, key: "user" } };
    await expect(start("serve", { config: { ...config, sketches }, dataDir })).rejects.toThrow(
      "is stored with key",
    );
  });
});
