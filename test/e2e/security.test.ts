import { readFileSync } from "node:fs";
import { parseConfig } from "@sketchd/runtime";
import { Redis } from "ioredis";
import { createClient } from "redis";
import { Agent, request } from "undici";
import { COMMANDS } from "../../services/query/src/redis/commands/table.ts";
import { makeCertificate } from "../support/certificates.ts";
import {
  describeWith,
  processesPerTest,
  runSketchd,
  sharedKafka,
  type Sketchd,
  startSketchd,
  uniqueName,
  until,
} from "../support/index.ts";
import { exchange, frame, pipeline, redisPortOf, WITH_REDIS } from "./redis-clients.ts";

const auth = { readToken: "secret-read", writeToken: "secret-write", clusterToken: "secret-cluster" };
const { readToken, writeToken, clusterToken } = auth;
const SKETCHES = {
  sources: { clicks: {} },
  sketches: { visitors: { source: "clicks", type: "hll", key: "user" } },
};
const EVENT = { method: "POST", body: '{"user":"ada"}' };
const [EVENTS, COUNT] = ["/v1/sources/clicks/events", "/v1/sketches/visitors/count"];
const start = processesPerTest();

async function call(url: string, { token = undefined, headers = {}, ...options } = {}) {
  const all = { "content-type": "application/json", authorization: token && `Bearer ${token}`, ...headers };
  const response = await request(url, { ...options, headers: all });
  return { status: response.statusCode, headers: response.headers, text: await response.body.text() };
}

describeWith(["kafka"], "with tokens", () => {
  let server: Sketchd;
  let kafka;
  beforeAll(async () => {
    kafka = { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 1 };
    server = await startSketchd("serve", {
      config: { ...SKETCHES, kafka, auth },
      args: [...WITH_REDIS, "--log-level", "debug"],
    });
  });
  afterAll(() => server.kill());

  test("every route requires its token", async () => {
    const { paths } = JSON.parse((await call(`${server.url}/openapi.json`, { token: readToken })).text);
    const routes = Object.entries(paths).flatMap(([path, methods]) =>
      Object.keys(methods).map((method) => [method.toUpperCase(), path]),
    );
    expect(routes.length).toBeGreaterThanOrEqual(10);
    routes.push(
      ["GET", "/openapi.json"],
      ["GET", "/metrics"],
      ["HEAD", COUNT],
      ["GET", "/nowhere"],
      ["GET", "/healthz/../v1/status"],
    );
    routes.push(
      ...["select", "selectMany", "union", "execute", "status", "dump"].map((method) => [
        "POST",
        `/internal/v1/shards/0/${method}`,
      ]),
    );

    for (const [method, path] of routes) {
      const url = server.url + path.replace("{name}", "visitors").replace("{source}", "clicks");
      const outcomes = [];
      for (const token of [undefined, "wrong", `${writeToken}x`, readToken, writeToken, clusterToken]) {
        const { status } = await call(url, { method, token });
        outcomes.push(status === 401 || status === 403 ? status : "in");
      }
      const byRight = path.startsWith("/internal")
        ? [403, 403, "in"]
        : method === "DELETE" || /events|merge|backup/.test(path)
          ? [403, "in", 403]
          : ["in", "in", 403];
      expect([method, path, ...outcomes]).toEqual([method, path, 401, 401, 401, ...byRight]);
    }
  });

  test("probes require no token, and a refused post adds nothing", async () => {
    for (const probe of ["/healthz", "/readyz"]) expect((await call(server.url + probe)).status).toBe(200);
    expect((await call(server.url + EVENTS, EVENT)).headers["www-authenticate"]).toBe("Bearer");
    await call(server.url + EVENTS, { ...EVENT, token: readToken });
    const count = async () => JSON.parse((await call(server.url + COUNT, { token: readToken })).text).count;
    expect(await count()).toBe(0);
    await call(server.url + EVENTS, { ...EVENT, token: writeToken });
    expect(await count()).toBe(1);
  });

  test("every Redis command requires its token", async () => {
    const WRITES = /^(pfadd|pfmerge|bf\.(reserve|m?add|insert)|del|unlink|p?expire(at)?|persist|set)$/;
    const names = [...COMMANDS.keys()].filter((name) => name !== "auth");
    const commands = names.map((name) => [name, ...Array(COMMANDS.get(name).arity[0]).fill("1")]);
    const port = redisPortOf(server);
    for (const login of [
      [],
      [["AUTH", "wrong"]],
      [["AUTH", clusterToken]],
      [["HELLO", 3, "AUTH", "default", "wrong"]],
    ]) {
      const replies = await pipeline(port, [...login, ...commands, "MULTI", "EXEC", "DISCARD"]);
      expect(replies.map((reply) => reply.split(" ")[0])).toEqual([
        ...login.map(() => "-WRONGPASS"),
        ...Array(commands.length + 3).fill("-NOAUTH"),
      ]);
    }
    for (const command of commands) {
      const isRefused = async (token) =>
        /^-NO(PERM|AUTH)/.test((await pipeline(port, [["AUTH", token], command]))[1]);
      expect([command[0], await isRefused(readToken), await isRefused(writeToken)]).toEqual([
        command[0],
        WRITES.test(command[0]),
        false,
      ]);
    }
    const queued = await pipeline(port, [["AUTH", readToken], "MULTI", "PFADD k a", "EXEC", "EXISTS k"]);
    expect(queued.map((reply) => reply.split(" ")[0])).toEqual(["+OK", "+OK", "-NOPERM", "-EXECABORT", ":0"]);
  });

  test("a client with no token can't make the Redis port hold a large command", async () => {
    expect(await exchange(redisPortOf(server), frame(["ECHO", "x".repeat(1e6)]).slice(0, -9))).toBe("");
  });

  test("the command line takes a token, and says when it lacks one", async () => {
    const args = ["status", "--url", server.url];
    const [refused, answered] = await Promise.all([
      runSketchd(args),
      runSketchd(args, { SKETCHD_TOKEN: readToken }),
    ]);
    expect([refused.code, refused.stderr, answered.code]).toEqual([
      1,
      expect.stringContaining("SKETCHD_TOKEN"),
      0,
    ]);
    expect(answered.stdout).not.toContain("secret");
  });

  test("a query process with another cluster token is told so, and no log has a token", async () => {
    const query = await start("query", {
      config: { ...SKETCHES, kafka, auth: { ...auth, clusterToken: "secret-other" } },
    });
    const { status, text } = await call(query.url + COUNT, { token: readToken });
    expect([status, text]).toEqual([503, expect.stringContaining("its auth.clusterToken must list")]);
    expect(text + JSON.stringify([server.logs, query.logs])).not.toContain("secret");
  });
});

describeWith(["kafka", "openssl"], "with TLS", () => {
  test("HTTP, Redis clients and mergers are reached over it, and an unknown certificate is refused", async () => {
    const tls = makeCertificate();
    const config = {
      ...SKETCHES,
      kafka: { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 1 },
      auth,
      tls,
    };
    const [server, distrustful] = await Promise.all([
      start("serve", { config, args: WITH_REDIS, ready: false }),
      start("query", { config: { ...config, tls: { ...tls, ca: makeCertificate().ca } }, ready: false }),
    ]);
    const ca = readFileSync(tls.ca, "utf8");
    const trusting = { dispatcher: new Agent({ connect: { ca } }), token: writeToken };
    await until(
      async () => (await call(server.url + EVENTS, { ...EVENT, ...trusting })).status === 200,
      "a post",
    );
    const counted = await runSketchd(["count", "visitors", "--url", server.url, "--token", readToken], {
      NODE_EXTRA_CA_CERTS: tls.ca,
    });
    expect([server.url.slice(0, 6), counted.stdout]).toEqual([
      "https:",
      expect.stringMatching(/^1 distinct/),
    ]);
    expect((await call(distrustful.url + COUNT, trusting)).text).toMatch(/unavailable.*certificate/);
    await expect(call(`${server.url.replace("https", "http")}/healthz`)).rejects.toThrow();

    const address = { host: "127.0.0.1", port: redisPortOf(server) };
    const ioredis = new Redis({ ...address, password: writeToken, tls: { ca } });
    expect(await ioredis.pfadd("k", "a")).toBe(1);
    const nodeRedis = await createClient({
      socket: { ...address, tls: true, ca },
      password: readToken,
    }).connect();
    expect(await nodeRedis.pfCount("k")).toBe(1);
    await Promise.all([ioredis.quit(), nodeRedis.close(), trusting.dispatcher.close()]);
    expect(await exchange(address.port, "PING\r\n").catch(() => "")).not.toContain("PONG");
    expect(await server.stop()).toBe(0);
  });

  test.each([
    [() => ({ auth: { readToken: "secret", writeToken: "secret" } }), "auth has one token twice"],
    [() => ({ auth: { readToken: "secret\n" } }), "auth.readToken must be 1 to 512 ASCII characters"],
    [() => ({ auth: { readToken: "" } }), "auth.readToken must be"],
    [
      () => ({ tls: { ...makeCertificate(), key: makeCertificate().key } }),
      "tls needs certificates and a matching",
    ],
    [() => ({ tls: { cert: "none.pem", key: "none.pem" } }), "tls.cert cannot be read: ENOENT"],
    [() => ({ tls: { cert: "-----BEGIN secret", key: "k" } }), "tls.cert must be the path of a file"],
  ])("setting %# is refused, and the error does not reveal a secret", (settings, problem) => {
    const parse = () => parseConfig(JSON.stringify(settings()), "s.yaml");
    expect(parse).toThrow(problem);
    expect(parse).not.toThrow("secret");
  });
});

test("with no tokens, what a browser sends for another site's page neither writes nor reads", async () => {
  const { url } = await start("serve", { config: SKETCHES });
  const foreign = [
    { origin: "https://shop.example" },
    { origin: "null" },
    { origin: "http://127.0.0.1:1" },
    { host: "shop.example" },
    { "sec-fetch-site": "cross-site", "sec-fetch-dest": "script" },
  ];
  for (const headers of foreign) {
    for (const [path, options] of [
      [EVENTS, EVENT],
      [COUNT, {}],
      ["/metrics", {}],
    ]) {
      const response = await call(url + path, { ...options, headers });
      expect([response.status, response.headers["access-control-allow-origin"]]).toEqual([403, undefined]);
    }
  }
  // An old browser would submit a form like this, with no Origin header.
  expect((await call(url + EVENTS, { ...EVENT, headers: { "content-type": "text/plain" } })).status).toBe(
    415,
  );
  const own = await call(url + COUNT, { headers: { origin: url, "sec-fetch-site": "same-origin" } });
  expect(JSON.parse(own.text).count).toBe(0);
});
