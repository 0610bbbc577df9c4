import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect as connectTcp } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "node:tls";
import { Agent, request } from "undici";
import { makeCertificate } from "../support/certificates.ts";
import { describeWith, sharedKafka, uniqueName, until, withScope } from "../support/index.ts";
import { mountSecret } from "../support/mounted-secret.ts";
import { frame, pipeline, redisPortOf, WITH_REDIS } from "./redis-clients.ts";

const SKETCHES = {
  sources: { clicks: {} },
  sketches: { visitors: { source: "clicks", type: "hll", key: "user" } },
};
const COUNT = "/v1/sketches/visitors/count";
const QUESTION_INTERVAL_MS = 20;
const onKafka = () => ({
  ...SKETCHES,
  kafka: { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 1 },
});

async function statusOf(url, token, dispatcher?) {
  const { statusCode, body } = await request(url, {
    headers: { authorization: `Bearer ${token}` },
    dispatcher,
  });
  await body.dump();
  return statusCode;
}

/** Starts a process with a Secret of its own, and the same settings as every other. */
async function startPod(start, role, config, files, options = {}) {
  const { path, update } = mountSecret(files);
  const auth = Object.fromEntries(
    ["read", "write", "cluster"].map((name) => [`${name}Token`, { file: path(name) }]),
  );
  const tls = files.cert && { cert: path("cert"), key: path("key"), ca: path("ca") };
  const args = ["--log-level", "debug", ...(role === "query" || role === "serve" ? WITH_REDIS : [])];
  const server = await start(role, { config: { ...config, auth, tls }, args, ready: !tls, ...options });
  /** Resolves with the line that the process logs about the change. */
  function change(changes) {
    const from = server.logs.length;
    update(changes);
    return until(() => server.logs.slice(from).find(({ msg }) => msg.includes("a changed file")), "a reload");
  }
  return { ...server, change };
}

function pems() {
  const { cert, key } = makeCertificate();
  return { cert: readFileSync(cert, "utf8"), key: readFileSync(key, "utf8") };
}

describeWith(["kafka", "openssl"], "rotation", () => {
  test.concurrent("the cluster token's three steps fail no question, whichever process sees each first", () =>
    withScope(async ({ start }) => {
      const config = onKafka();
      const cluster = "secret-old";
      const clients = { read: "secret-read", write: "secret-write", cluster };
      const merger = await startPod(start, "merger", config, { cluster });
      const [early, late] = await Promise.all([0, 1].map(() => startPod(start, "query", config, clients)));
      const ask = () => Promise.all([early, late].map(({ url }) => statusOf(url + COUNT, clients.read)));
      expect(await ask()).toEqual([200, 200]);

      // A refused call is retried, and would succeed after the next reload. So each state also awaits an answer.
      const statuses = [];
      let isDone = false;
      const asking = (async () => {
        for (; !isDone; await sleep(QUESTION_INTERVAL_MS)) statuses.push(...(await ask()));
      })();
      try {
        for (const step of ["secret-old\nsecret-new", "secret-new\nsecret-old", "secret-new"]) {
          // One query process is ahead of the merger and one is behind it, which covers both orders.
          for (const pod of [early, merger, late]) {
            expect(await pod.change({ cluster: step })).toMatchObject({ msg: "reloaded a changed file" });
            expect(await ask()).toEqual([200, 200]);
          }
        }
      } finally {
        isDone = true;
        await asking;
      }
      expect(new Set(statuses)).toEqual(new Set([200]));

      // 403 is for a known token with another right. The merger has no file of read tokens.
      const metrics = (token) => statusOf(`${merger.url}/metrics`, token);
      expect(await Promise.all(["secret-old", "secret-new", clients.read].map(metrics))).toEqual([
        401, 403, 401,
      ]);
      expect(JSON.stringify([merger.logs, early.logs, late.logs])).not.toContain("secret-");
    }),
  );

  test.concurrent(
    "a removed token stops working, also on a Redis connection that had logged in with it",
    () =>
      withScope(async ({ start }) => {
        const server = await startPod(start, "serve", SKETCHES, { read: "read", write: "old\nnew" });
        const port = redisPortOf(server);
        async function logIn(token) {
          const client = { socket: connectTcp(port, "127.0.0.1"), replies: "" };
          client.socket.on("data", (data) => (client.replies += data));
          client.socket.write([["AUTH", token], ["MULTI"], ["PFADD", token, "a"]].map(frame).join(""));
          await until(() => client.replies.endsWith("+QUEUED\r\n"), "a queued write");
          return client;
        }
        const [removed, kept] = await Promise.all([logIn("old"), logIn("new")]);
        await server.change({ write: "new" });
        await until(() => removed.socket.closed, "the server to hang up", 20_000);
        kept.socket.end(frame(["EXEC"]));
        await once(kept.socket, "close");
        expect(kept.replies).toMatch(/\*1\r\n:1\r\n$/);
        expect(await pipeline(port, ["AUTH old", "AUTH new", "EXISTS old"])).toEqual([
          expect.stringContaining("WRONGPASS"),
          "+OK",
          ":0",
        ]);
        expect([
          await statusOf(server.url + COUNT, "old"),
          await statusOf(server.url + COUNT, "new"),
        ]).toEqual([401, 200]);
      }),
  );

  test.concurrent("a role with no tokens serves only its probes", () =>
    withScope(async ({ start }) => {
      const { url } = await start("worker", { config: { ...onKafka(), auth: {} } });
      const paths = ["/healthz", "/readyz", "/metrics", "/nowhere"];
      for (const token of ["", "undefined"])
        expect(await Promise.all(paths.map((path) => statusOf(url + path, token)))).toEqual([
          200, 200, 401, 401,
        ]);
    }),
  );

  test.concurrent("new connections get a new certificate and authority, and never a broken one", () =>
    withScope(async ({ start }) => {
      const [config, old, next] = [onKafka(), pems(), pems()];
      const files = { read: "read", write: "write", cluster: "cluster", ...old, ca: old.cert };
      const merger = await startPod(start, "merger", config, files);
      const query = await startPod(start, "query", config, files);
      const ca = old.cert + next.cert;
      async function presented(port) {
        const socket = connect({ host: "127.0.0.1", port, ca });
        await once(socket, "secureConnect");
        const { fingerprint } = socket.getPeerCertificate();
        socket.destroy();
        return [old, next].find(({ cert }) => new X509Certificate(cert).fingerprint === fingerprint);
      }
      const served = () => Promise.all([Number(new URL(query.url).port), redisPortOf(query)].map(presented));

      const broken = [
        [{ cert: next.cert }, "a matching, unencrypted key"],
        [{ cert: "", key: "" }, "a matching, unencrypted key"],
        [{ ...next, ca: ca.slice(0, -100) }, "half-written ca"],
      ];
      for (const [changes, reason] of broken) {
        expect(await query.change(changes)).toMatchObject({
          setting: "tls",
          reason: expect.stringContaining(reason),
        });
        expect(await served()).toEqual([old, old]);
      }
      // The query process has made no call yet, so its first connection meets the merger's new certificate.
      await Promise.all([query.change({ ...next, ca }), merger.change({ ...next, ca })]);
      expect(await served()).toEqual([next, next]);
      const dispatcher = new Agent({ connect: { ca } });
      await until(async () => (await statusOf(`${merger.url}/readyz`, "", dispatcher)) === 200, "the merger");
      expect(await statusOf(query.url + COUNT, "read", dispatcher)).toBe(200);
      await dispatcher.close();
      expect(JSON.stringify(query.logs)).not.toContain(next.key.split("\n")[1]);
    }),
  );
});
