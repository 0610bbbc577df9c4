import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { pb } from "@sketchd/proto";
import { remoteShards } from "./remote-shards.ts";

const selection = new pb.Selection({ version: 1, sketchId: "a" });
const closers = [];
afterEach(() => Promise.all(closers.splice(0).map((close) => close())));

async function serve(handle) {
  const server = createServer(handle).listen(0, "127.0.0.1");
  await once(server, "listening");
  closers.push(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

const answering = (_request, response) => response.end(pb.ShardResult.encode({ asOf: 42 }).finish());
const refusing = (status, code) => (_request, response) =>
  response.writeHead(status).end(JSON.stringify({ code, detail: "not today" }));

/** Each look-up finds shard 3 at the next of the URLs. After the last one, the shard stays there. */
function clientOf(...urls) {
  const owners = { lookups: 0, locate: async () => new Map([[3, urls[owners.lookups++] ?? urls.at(-1)]]) };
  const shards = remoteShards(owners);
  closers.push(() => shards.close());
  return { shards, owners };
}

test("owners are looked up once, also by calls that start together", async () => {
  const { shards, owners } = clientOf(await serve(answering));
  await Promise.all([shards.select(3, selection), shards.select(3, selection)]);
  expect(await shards.select(3, selection)).toMatchObject({ asOf: 42 });
  expect(owners.lookups).toBe(1);
});

test.each([
  ["refuses", refusing(503, "unavailable")],
  ["is no merger", refusing(404, "not_found")],
  ["dies", (request) => request.socket.destroy()],
  ["hangs", () => {}],
])("a call moves on to the new owner when the old one %s", async (_how, old) => {
  const { shards } = clientOf(await serve(old), await serve(answering));
  expect(await shards.select(3, selection)).toMatchObject({ asOf: 42 });
});

test("a slow call goes on while its merger answers others", async () => {
  const calls = [];
  const url = await serve((request, response) => {
    calls.push(response);
    if (request.url.endsWith("/status")) response.end();
    if (calls.length === 4) answering(request, calls[0]);
  });
  expect(await clientOf(url).shards.select(3, selection)).toMatchObject({ asOf: 42 });
});

test.each([
  ["an error in the request", 400, "bad_request"],
  ["a dropped sketch", 410, "not_found"],
])("%s is passed on, not retried", async (_what, status, code) => {
  const { shards, owners } = clientOf(await serve(refusing(status, code)));
  await expect(shards.select(3, selection)).rejects.toMatchObject({ code, message: "not today" });
  expect(owners.lookups).toBe(1);
});

test("a shard that stays unavailable is named, with the reason", async () => {
  const url = await serve(refusing(503, "unavailable"));
  const { shards } = clientOf(url);
  await expect(shards.select(3, selection)).rejects.toMatchObject({
    code: "unavailable",
    message: `shard 3 is unavailable: ${url}: not today`,
  });
  await expect(shards.status(4)).rejects.toThrow("shard 4 is unavailable: no merger owns it");
});

describe("batched selections", () => {
  async function selectAll(count, many) {
    const methods = [];
    const url = await serve(async (request, response) => {
      const [shard, method] = request.url.split("/").slice(-2);
      methods.push(method);
      if (method === "select") response.end(resultOf(Number(shard)));
      else many(pb.Selections.decode(await buffer(request)).shards, response);
    });
    const all = Array.from({ length: count }, (_, shard) => shard);
    const shards = remoteShards({ locate: async () => new Map(all.map((shard) => [shard, url])) });
    closers.push(() => shards.close());
    await shards.select(0, selection);
    const results = await Promise.all(all.map((shard) => shards.select(shard, selection, true)));
    expect(results.map(({ asOf }) => asOf)).toEqual(all);
    return methods.slice(1);
  }
  const resultOf = (shard) => pb.ShardResult.encode({ asOf: shard }).finish();

  test("share calls, and a shard that gave nothing is asked alone", async () => {
    const methods = await selectAll(40, (shards, response) => {
      const results = shards.map((shard) => (shard === 7 ? new Uint8Array() : resultOf(shard)));
      response.end(pb.ShardResults.encode({ results }).finish());
    });
    expect(methods.sort()).toEqual(["select", "selectMany", "selectMany"]);
  });

  test("are repeated one by one if their call fails", async () => {
    const methods = await selectAll(2, (_shards, response) =>
      refusing(404, "not_found")(undefined, response),
    );
    expect(methods).toEqual(["selectMany", "select", "select"]);
  });
});

test("a slow question does not delay the batched selections of the next", async () => {
  const url = await serve(async (request, response) => {
    if (!request.url.endsWith("/selectMany")) return answering(request, response);
    const { shards } = pb.Selections.decode(await buffer(request));
    const results = shards.map(() => pb.ShardResult.encode({ asOf: 42 }).finish());
    if (!shards.includes(0)) response.end(pb.ShardResults.encode({ results }).finish());
  });
  const shards = remoteShards({ locate: async () => new Map([0, 1, 2, 3].map((shard) => [shard, url])) });
  closers.push(() => shards.close());
  await shards.select(0, selection);
  const ask = (some) => Promise.all(some.map((shard) => shards.select(shard, selection, true)));
  // Both questions arrive in one iteration of the event loop.
  setImmediate(() => void ask([0, 1]).catch(() => {}));
  const quick = new Promise((resolve) => setImmediate(() => resolve(ask([2, 3]))));
  expect(await quick).toMatchObject([{ asOf: 42 }, { asOf: 42 }]);
});

describe("commands on Redis keys", () => {
  const commandOf = (verb) => [new pb.KeyCommand({ verb, key: Uint8Array.of(1) })];
  const [read, write] = [pb.KeyCommand.Verb.HLL_COUNT, pb.KeyCommand.Verb.HLL_ADD].map(commandOf);

  async function moving(oldUrl) {
    const received = [];
    const newUrl = await serve((request, response) => {
      received.push(request.url);
      response.end(pb.KeyResponse.encode({ replies: [{ done: true }] }).finish());
    });
    return { shards: clientOf(oldUrl, newUrl).shards, received };
  }

  test.each([
    ["dies", (request) => request.socket.destroy()],
    ["has an internal error", refusing(500, "internal")],
    ["is behind a proxy that fails", (_request, response) => response.writeHead(502).end()],
    ["is itself uncertain", refusing(503, "uncertain")],
  ])("a write is not repeated when its merger %s", async (_how, old) => {
    const { shards, received } = await moving(await serve(old));
    await expect(shards.execute(3, write)).rejects.toMatchObject({ code: "uncertain", canRetry: false });
    expect(received).toEqual([]);
  });

  test("a read is repeated when its merger dies", async () => {
    const { shards } = await moving(await serve((request) => request.socket.destroy()));
    expect(await shards.execute(3, read)).toMatchObject([{ done: true }]);
  });

  test("a write is repeated when its merger refused it, or refused the connection", async () => {
    const refused = await moving(await serve(refusing(503, "unavailable")));
    expect(await refused.shards.execute(3, write)).toMatchObject([{ done: true }]);

    const url = await serve(answering);
    const stop = closers.pop();
    const stopped = await moving(url);
    stop();
    expect(await stopped.shards.execute(3, write)).toMatchObject([{ done: true }]);
  });
});

test("a large write arrives whole, in several calls", async () => {
  const writes = [];
  const url = await serve(async (request, response) => {
    writes.push(pb.Write.decode(await buffer(request)).deltas);
    response.end();
  });
  const deltas = Array.from({ length: 40 }, (_, index) => Uint8Array.of(index));
  await clientOf(url).shards.union(3, deltas);
  expect(writes.length).toBeGreaterThan(1);
  expect(writes.flat().map(([index]) => index)).toEqual(deltas.map(([index]) => index));
});
