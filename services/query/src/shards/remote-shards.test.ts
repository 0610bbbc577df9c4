import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { jest } from "@jest/globals";
import { asBackup, SketchdError, writeBackup, unpackCommands } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { until } from "@sketchd/test/support";
import { remoteShards } from "./remote-shards.ts";

const owned = (urls) => new Map(urls.map(([shard, owner]) => [shard, { owner, standbys: [] }]));

const selection = new pb.Selection({ version: 1, sketchId: "a" });
const closers = [];
afterEach(() => Promise.all(closers.splice(0).map((close) => close())));

async function serve(handle) {
  const server = createServer(handle).listen(0, "127.0.0.1");
  await once(server, "listening");
  closers.push(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

const pathOf = ({ url }) => url.split("?")[0].split("/");
const answering = (_request, response) => response.end(pb.ShardResult.encode({ asOf: 42 }).finish());
const refusing = (status, code) => (_request, response) =>
  response.writeHead(status).end(JSON.stringify({ code, detail: "not today" }));

/** Each look-up finds shard 3 at the next of the URLs. After the last one, the shard stays there. */
function clientOf(...urls) {
  const owners = { lookups: 0, locate: async () => owned([[3, urls[owners.lookups++] ?? urls.at(-1)]]) };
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
    if (request.url === "/healthz") response.end();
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

test("a dump waits through a rebalance of 20 seconds", async () => {
  const section = { section: { shard: 3 } };
  const bytes = await buffer(writeBackup(asBackup({}, [section])));
  const url = await serve((_request, response) => response.end(bytes));
  let now = 0;
  const clock = jest.spyOn(performance, "now").mockImplementation(() => now);
  const shards = remoteShards({ locate: async () => owned((now += 10_000) > 20_000 ? [[3, url]] : []) });
  closers.push(
    () => clock.mockRestore(),
    () => shards.close(),
  );
  const records = [];
  for await (const record of shards.dump(3, new AbortController().signal)) records.push(record);
  expect(records).toMatchObject([section]);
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
      const [shard, method] = pathOf(request).slice(-2);
      methods.push(method);
      if (method === "select") response.end(resultOf(Number(shard)));
      else many(pb.Selections.decode(await buffer(request)).shards, response);
    });
    const all = Array.from({ length: count }, (_, shard) => shard);
    const shards = remoteShards({ locate: async () => owned(all.map((shard) => [shard, url])) });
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
    if (!request.url.includes("/selectMany")) return answering(request, response);
    const { shards } = pb.Selections.decode(await buffer(request));
    const results = shards.map(() => pb.ShardResult.encode({ asOf: 42 }).finish());
    if (!shards.includes(0)) response.end(pb.ShardResults.encode({ results }).finish());
  });
  const shards = remoteShards({ locate: async () => owned([0, 1, 2, 3].map((shard) => [shard, url])) });
  closers.push(() => shards.close());
  await shards.select(0, selection);
  const ask = (some) => Promise.all(some.map((shard) => shards.select(shard, selection, true)));
  // Both questions arrive in one iteration of the event loop.
  setImmediate(() => void ask([0, 1]).catch(() => {}));
  const quick = new Promise((resolve) => setImmediate(() => resolve(ask([2, 3]))));
  expect(await quick).toMatchObject([{ asOf: 42 }, { asOf: 42 }]);
});

describe("commands on Redis keys", () => {
  const commandOf = (verb) => [{ verb, key: "k" }];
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

test("a process calls its own shards directly, and another merger once a shard has moved", async () => {
  const [direct, sent] = [[], []];
  let hasMoved = false;
  const local = { serves: () => true, standsBy: () => false };
  for (const method of ["select", "union", "execute", "status"]) {
    local[method] = async () => {
      if (hasMoved) throw new SketchdError("unavailable", "it is moving");
      direct.push(method);
    };
  }
  const url = await serve((request, response) => (sent.push(pathOf(request).at(-1)), response.end()));
  const shards = remoteShards({ locate: async () => owned([[3, url]]) }, { local });
  closers.push(() => shards.close());
  for (hasMoved of [false, true]) {
    await shards.select(3, selection);
    await shards.union(3, [Uint8Array.of(1)]);
    await shards.execute(3, []);
    await shards.status(3);
  }
  expect([direct, sent.filter((name) => name !== "healthz")]).toEqual(
    Array(2).fill(["select", "union", "execute", "status"]),
  );
});

test("a silent merger is waited for while it owns shards", async () => {
  const held = [];
  const url = await serve((_request, response) => held.push(response));
  const { shards, owners } = clientOf(url);
  const result = shards.select(3, selection);
  await until(() => owners.lookups >= 4, "look-ups during the probe");
  expect(held).toHaveLength(2);
  answering(undefined, held[0]);
  expect(await result).toMatchObject({ asOf: 42 });
});

describe("the pool of connections to a merger", () => {
  const write = (byte) => [{ verb: pb.KeyCommand.Verb.HLL_ADD, key: String.fromCharCode(byte) }];
  const times = (count, call) => Promise.all(Array.from({ length: count }, (_, index) => call(index)));
  const send = (response, type, message) => response.end(type.encode(message).finish());

  /** A merger with 64 shards. Its probes are answered, and any other call goes to the method of that name. */
  async function merger(methods) {
    const sockets = new Set();
    const url = await serve(async (request, response) => {
      sockets.add(request.socket);
      const [shard, method] = pathOf(request).slice(-2);
      const body = await buffer(request);
      (methods[method] ?? (() => response.end()))(response, body, Number(shard));
    });
    return { url, sockets };
  }

  function clientFor(owner: () => string) {
    const locate = async () => owned(Array.from({ length: 64 }, (_, shard) => [shard, owner()]));
    const shards = remoteShards({ locate });
    closers.push(() => shards.close());
    return shards;
  }

  test("is bounded, and long scans that fill their lane hold up nothing else", async () => {
    const scans = [];
    let isReleased = false;
    const { url, sockets } = await merger({
      select(response, body) {
        const { sketchId, onlyIfShort } = pb.Selection.decode(body);
        if (sketchId === "a" || isReleased) answering(undefined, response);
        else if (onlyIfShort) send(response, pb.ShardResult, { isLong: true });
        else scans.push(response);
      },
    });
    const shards = clientFor(() => url);
    const long = times(200, () => shards.select(0, new pb.Selection({ version: 1, sketchId: "long" })));
    await until(() => scans.length === 8, "the lane to fill");

    await times(200, () => shards.select(0, selection));
    await Promise.all([
      shards.select(0, selection, true),
      shards.union(0, [Uint8Array.of(1)]),
      shards.status(0),
    ]);
    expect(scans).toHaveLength(8);
    isReleased = true;
    for (const response of scans) answering(undefined, response);
    expect(await long).toMatchObject(Array(200).fill({ asOf: 42 }));
    expect(sockets.size).toBeLessThanOrEqual(16 + 8 + 4);
  });

  test("a call that has queued for longer than its retries may take is still retried", async () => {
    const held = [];
    let [probes, calls] = [0, 0];
    const { url } = await merger({
      // Probes are 150 ms apart.
      healthz(response) {
        response.end();
        if (++probes === 16) for (const each of held) answering(undefined, each);
      },
      select(response) {
        if (++calls <= 16) held.push(response);
        else (calls === 17 ? refusing(503, "unavailable") : answering)(undefined, response);
      },
    });
    const shards = clientFor(() => url);
    await times(17, () => shards.select(0, selection));
    expect(calls).toBe(18);
  });

  test("calls wait for a restoring shard without holding connections", async () => {
    let [isRestoring, refusals] = [true, 0];
    const answer = (response, _body, shard) =>
      shard === 0 && isRestoring
        ? refusing(503, "restoring")(undefined, response)
        : answering(undefined, response);
    const select = (response, body, shard) => (
      (refusals += Number(shard === 0 && isRestoring)),
      answer(response, body, shard)
    );
    const { url } = await merger({ select, status: answer });
    const shards = clientFor(() => url);
    const waiting = times(50, () => shards.select(0, selection));
    await until(() => refusals >= 50, "every call to be refused");
    await times(50, () => shards.select(1, selection));
    isRestoring = false;
    expect(await waiting).toMatchObject(Array(50).fill({ asOf: 42 }));
    expect(refusals).toBe(50);
  });

  test("when a merger hangs, only the writes that it may have received are uncertain", async () => {
    const [received, repeated] = [[], []];
    const next = await merger({
      execute: (response, _body, shard) => (
        repeated.push(shard),
        send(response, pb.KeyResponse, { replies: [{}] })
      ),
    });
    const hung = await merger({ execute: (_response, _body, shard) => received.push(shard), healthz() {} });
    const shards = clientFor(() => (received.length === 0 ? hung.url : next.url));
    const outcomes = await times(64, (shard) =>
      shards.execute(shard, write(0)).then(
        () => "done",
        ({ code }) => code,
      ),
    );
    expect(received).toHaveLength(32);
    expect(outcomes).toEqual(outcomes.map((_, shard) => (received.includes(shard) ? "uncertain" : "done")));
    expect(new Set([...received, ...repeated]).size).toBe(received.length + repeated.length);
  });

  test("concurrent writes to a shard share a call, and each gets its own replies", async () => {
    let calls = 0;
    const { url } = await merger({
      execute(response, body) {
        calls++;
        send(response, pb.KeyResponse, {
          replies: unpackCommands(pb.KeyRequest.decode(body)).map(({ key }) => ({
            data: Buffer.from(key, "latin1"),
          })),
        });
      },
    });
    const shards = clientFor(() => url);
    const replies = await times(100, (index) => shards.execute(0, [...write(index), ...write(index + 100)]));
    expect(replies.map((each) => each.map(({ data }) => data[0]))).toEqual(
      replies.map((_, index) => [index, index + 100]),
    );
    expect(calls).toBe(1);
  });

  test("a write that the merger refuses doesn't fail those that shared its call", async () => {
    const written = [];
    const { url } = await merger({
      union(response, body) {
        const bytes = pb.Write.decode(body).deltas.map(([byte]) => byte);
        if (bytes.includes(1)) return refusing(400, "bad_request")(undefined, response);
        written.push(...bytes);
        response.end();
      },
    });
    const shards = clientFor(() => url);
    const outcomes = await times(3, (byte) =>
      shards.union(0, [Uint8Array.of(byte)]).catch(({ code }) => code),
    );
    expect([outcomes, written.sort()]).toEqual([
      [undefined, "bad_request", undefined],
      [0, 2],
    ]);
  });
});

describe("with a standby", () => {
  const commandOf = (verb) => [{ verb, key: "k" }];

  /** `calls` lists the calls that each merger got, other than probes and statuses. */
  async function pair(ownerHandle, standbyHandle = answering, options = {}) {
    const calls = { owner: [], standby: [] };
    const record = (name, handle) =>
      serve((request, response) => {
        if (!/healthz|status/.test(request.url)) calls[name].push(request.url.split("/").at(-1));
        handle(request, response);
      });
    const location = {
      owner: await record("owner", ownerHandle),
      standbys: [await record("standby", standbyHandle)],
    };
    const shards = remoteShards(
      {
        locate: async () =>
          new Map([
            [3, location],
            [4, location],
          ]),
      },
      options,
    );
    closers.push(() => shards.close());
    return { shards, calls, location };
  }
  const dying = (request) => request.socket.destroy();

  test.each([
    ["dies", dying],
    ["hangs", () => {}],
    ["refuses", refusing(503, "unavailable")],
    ["is restoring", refusing(503, "restoring")],
  ])("reads go to it when the owner %s, and the next ones don't try the owner", async (_how, owner) => {
    const { shards, calls } = await pair(owner);
    for (let read = 0; read < 3; read++)
      expect(await shards.select(3, selection)).toMatchObject({ asOf: 42 });
    expect(calls).toEqual({ owner: ["select?standby=1"], standby: Array(3).fill("select?standby=1") });
  });

  test("batched reads go to it when the owner hangs", async () => {
    const results = Array(2).fill(pb.ShardResult.encode({ asOf: 42 }).finish());
    const { shards } = await pair(
      () => {},
      (request, response) =>
        request.url.includes("Many")
          ? response.end(pb.ShardResults.encode({ results }).finish())
          : answering(request, response),
    );
    const answers = await Promise.all([3, 4].map((shard) => shards.select(shard, selection, true)));
    expect(answers).toMatchObject([{ asOf: 42 }, { asOf: 42 }]);
  });

  test("reads go to it when there is no owner, and return to an owner that has recovered", async () => {
    let handle = dying;
    const { shards, calls, location } = await pair((...call) => handle(...call));
    await shards.select(3, selection);
    handle = answering;
    await until(
      async () => (await shards.select(3, selection), calls.owner.length === 2),
      "the owner's turn",
    );
    location.owner = undefined;
    expect(await shards.select(3, selection)).toMatchObject({ asOf: 42 });
    expect(calls.owner).toHaveLength(2);
  });

  test("a long scan stays with an owner that answers its probes", async () => {
    let [scan, probes] = [undefined, 0];
    const { shards, calls } = await pair((request, response) => {
      if (request.url !== "/healthz") return (scan = response);
      response.end();
      if (++probes === 5) answering(request, scan);
    });
    await shards.select(3, selection);
    expect(calls.standby).toEqual([]);
  });

  test("it is asked again while the owner is silent, if it was not yet warm", async () => {
    let asked = 0;
    const warming = (...call) => (++asked < 3 ? refusing(503, "unavailable") : answering)(...call);
    const { shards, calls } = await pair(() => {}, warming);
    expect(await shards.select(3, selection)).toMatchObject({ asOf: 42 });
    expect(calls.owner).toHaveLength(1);
  });

  test("a read whose first attempt took longer than its retries may take is still retried", async () => {
    const now = performance.now.bind(performance);
    let skippedMs = 0;
    const clock = jest.spyOn(performance, "now").mockImplementation(() => now() + skippedMs);
    closers.push(() => clock.mockRestore());
    const promoting = (...call) =>
      skippedMs > 0 ? answering(...call) : ((skippedMs = 3000), refusing(503, "unavailable")(...call));
    const { shards } = await pair(dying, promoting);
    expect(await shards.select(3, selection)).toMatchObject({ asOf: 42 });
  });

  test("it gets reads of Redis keys, and no write or status", async () => {
    const replying = (_request, response) =>
      response.end(pb.KeyResponse.encode({ replies: [{ done: true }] }).finish());
    const { shards, calls } = await pair(dying, replying);
    const { HLL_ADD, HLL_COUNT } = pb.KeyCommand.Verb;
    expect(await shards.execute(3, commandOf(HLL_COUNT))).toMatchObject([{ done: true }]);
    await expect(shards.execute(3, commandOf(HLL_ADD))).rejects.toMatchObject({ code: "uncertain" });
    await expect(shards.status(3)).rejects.toMatchObject({ code: "unavailable" });
    expect(calls).toEqual({ owner: ["execute?standby=1", "execute"], standby: ["execute?standby=1"] });
  });

  test("one in this process is called directly", async () => {
    const standby = { select: async () => new pb.ShardResult({ asOf: 7 }) };
    const local = { serves: () => false, standsBy: () => true, standby };
    const { shards, calls } = await pair(dying, answering, { local });
    expect(await shards.select(3, selection)).toMatchObject({ asOf: 7 });
    expect(calls.standby).toEqual([]);
  });

  test("a stream's pages stay with it, and there is no page once it has failed", async () => {
    const files = [];
    const paging = async (request, response) => {
      files.push(pb.Selection.decode(await buffer(request)).cursor?.file);
      if (files.length === 3) dying(request);
      else response.end(pb.ShardResult.encode({ page: { next: { file: "f", page: 1 } } }).finish());
    };
    const { shards, calls, location } = await pair(answering, paging);
    const { owner } = location;
    location.owner = undefined;
    const after = ({ page }) => shards.select(3, new pb.Selection({ ...selection, cursor: page.next }));
    const first = await shards.select(3, selection);
    location.owner = owner;
    expect((await after(await after(first))).page).toBeNull();
    expect([files, calls.owner]).toEqual([[undefined, "f", "f"], []]);
  });
});
