// What a real server can't be made to do on demand. test/e2e/library.test.ts has the rest.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { inspect } from "node:util";
import { connect } from "./index.ts";

const TOKEN = "0123456789abcdef";
const STATUS = { shards: [] };
const NDJSON = { "content-type": "application/x-ndjson" };

const refuse = (response, status, code, headers = {}) =>
  response.writeHead(status, headers).end(JSON.stringify({ code, detail: `it is ${code}` }));
const reply = (response, answer) => response.end(JSON.stringify(answer));

describe.each([
  ["node:http", undefined],
  ["fetch", fetch],
])("over %s", (_name, fetch) => {
  let server, requests;

  async function clientOf(handle, options = {}) {
    requests = [];
    server = createServer(async (request, response) => {
      const { url, headers, socket } = request;
      requests.push({ url, headers, socket, body: await text(request), at: performance.now() });
      handle(response, requests.at(-1), requests.length);
    }).listen(0, "127.0.0.1");
    await once(server, "listening");
    return connect({
      url: `http://127.0.0.1:${server.address().port}/prefix/`,
      token: TOKEN,
      fetch,
      ...options,
    });
  }
  afterEach(() => (server.close(), server.closeAllConnections()));

  test("a 503 is repeated after its Retry-After", async () => {
    const client = await clientOf((response, _, n) =>
      n === 1 ? refuse(response, 503, "stale", { "retry-after": 1 }) : reply(response, STATUS),
    );
    expect(await client.status()).toEqual(STATUS);
    expect(requests[1].at - requests[0].at).toBeGreaterThan(990);
    expect(requests[1]).toMatchObject({
      url: "/prefix/v1/status",
      headers: { authorization: `Bearer ${TOKEN}` },
    });
  });

  test.each([
    ["a Retry-After beyond the bound", 503, "31", {}],
    ["such a date", 503, "Fri, 01 Jan 2100 00:00:00 GMT", {}],
    ["a bound of 0", 503, "0", { retryForMs: 0 }],
    ["any other status", 500, "0", {}],
  ])("%s is thrown at once", async (_, status, after, options) => {
    const client = await clientOf(
      (response) => refuse(response, status, "stale", { "retry-after": after }),
      options,
    );
    await expect(client.status()).rejects.toMatchObject({ name: "SketchdError", code: "stale", status });
    expect(requests).toHaveLength(1);
  });

  test("retries end at the bound", async () => {
    const client = await clientOf((response) => refuse(response, 503, "stale", { "retry-after": 0 }), {
      retryForMs: 120,
    });
    await expect(client.status()).rejects.toMatchObject({ code: "stale" });
    expect([2, 3]).toContain(requests.length);
  });

  test.each([
    ["the wait for a retry", (response) => refuse(response, 503, "stale", { "retry-after": 3600 })],
    ["the wait for an answer", () => {}],
    ["a body", (response) => response.write("{")],
  ])("a signal ends %s", async (_, handle) => {
    const client = await clientOf(handle, { retryForMs: Infinity });
    const signal = AbortSignal.timeout(100);
    const error = await client.status({ signal }).catch((error) => error);
    expect([error.code, error.cause]).toEqual(["aborted", signal.reason]);
  });

  test.each([
    ["cut_off", (response) => response.write("{", () => response.destroy())],
    ["unreachable", (response) => response.destroy()],
    ["bad_answer", (response) => response.end("<html>")],
    ["bad_answer", (response) => reply(response, { ok: true })],
    ["bad_answer", (response) => response.writeHead(307, { location: "/elsewhere" }).end()],
    [
      "denied",
      (response, { headers }) =>
        response.writeHead(401).end(JSON.stringify({ code: "denied", detail: headers.authorization })),
    ],
  ])("%s is an error that doesn't show the token", async (code, handle) => {
    const client = await clientOf(handle);
    const error = await client.status().catch((error) => error);
    expect([error.code, requests.length]).toEqual([code, 1]);
    expect(inspect([error, client], { depth: null, showHidden: true })).not.toContain(TOKEN);
  });

  test.each([
    [
      "a broken connection",
      (response) => response.write('{"count":1}\n', () => response.destroy()),
      "was cut off",
    ],
    ["half a row", (response) => response.end('{"count":1}\n{"cou'), "in the middle"],
    ["the server's reason", (response) => response.end('{"count":1}\n{"error":"a \\"b\\""'), 'a "b"'],
  ])("rows end in an error after %s", async (_, handle, message) => {
    const client = await clientOf((response) => handle(response.writeHead(200, NDJSON)));
    const read = async () => {
      for await (const row of client.rows("s", { by: ["a"] })) expect(row).toEqual({ count: 1 });
    };
    await expect(read()).rejects.toMatchObject({
      code: "cut_off",
      message: expect.stringContaining(message),
    });
  });

  test("leaving the rows early closes the connection", async () => {
    const client = await clientOf((response) => response.writeHead(200, NDJSON).write('{"count":1}\n'));
    const rows = client.rows("s", { by: ["a"] });
    await rows.next();
    const closed = new Promise((resolve) => requests[0].socket.on("close", resolve));
    await rows.return();
    await closed;
  });

  test("so does an error in onFreshness", async () => {
    let closed;
    const client = await clientOf((response, { socket }) => {
      closed = new Promise((resolve) => socket.on("close", resolve));
      response.writeHead(200, { ...NDJSON, "sketchd-as-of": "1", "sketchd-complete": "false" }).write("{");
    });
    const onFreshness = ({ complete }) => {
      throw new Error(`complete is ${complete}`);
    };
    await expect(client.rows("s", { onFreshness }).next()).rejects.toThrow("complete is false");
    await closed;
  });

  test("a post that fails says what was stored", async () => {
    const client = await clientOf((response, { body }) => {
      const count = body.split("\n").length;
      if (count > 2) refuse(response, 413, "too_large");
      else if (body.includes("5")) refuse(response, 403, "forbidden");
      else
        reply(response, { accepted: 1, rejected: 1, errors: [{ line: 2 }], sketches: { s: { added: 1 } } });
    });
    const error = await client
      .post(
        "s",
        [1, 2, 3, 4, 5, 6, 7, 8].map((id) => ({ id })),
      )
      .catch((error) => error);
    expect(error).toMatchObject({ code: "forbidden", message: expect.stringContaining("first 4 events") });
    expect(error.stored).toEqual({
      events: 4,
      accepted: 2,
      rejected: 2,
      errors: [{ line: 2 }, { line: 4 }],
      sketches: { s: { added: 2 } },
    });
  });

  test.each(["abc", "cba", "bac"])(
    "a lookup in the parts %s claims only what holds for all",
    async (order) => {
      const gaps = [{ from: null, to: "1", cause: "deleted" }];
      const parts = {
        a: {
          errorRate: 0.1,
          complete: false,
          gaps,
          asOf: "2",
          from: "2",
          to: "9",
          peers: { eu: "1", us: "2" },
        },
        b: { errorRate: 0.3, complete: true, asOf: "1", from: "1", to: "8", peers: { eu: "2", us: null } },
        c: {
          errorRate: 0.2,
          complete: false,
          gaps,
          asOf: "3",
          from: "1",
          to: "9",
          peers: { eu: "3", us: "3" },
        },
      };
      const client = await clientOf((response, { body }) => {
        const [key, ...more] = JSON.parse(body).keys;
        if (more.length > 0) refuse(response, 413, "too_large");
        else reply(response, { present: [key === "a"], ...parts[key] });
      });
      expect(await client.contains("s", [...order])).toEqual({
        present: [...order].map((key) => key === "a"),
        ...{
          errorRate: 0.3,
          complete: false,
          gaps,
          asOf: "1",
          from: "2",
          to: "8",
          peers: { eu: "1", us: null },
        },
      });
    },
  );

  if (fetch) return;
  test("a kept connection that the server closes is replaced, unless for a deletion", async () => {
    const client = await clientOf((response, _, n) =>
      n % 2 === 0 ? response.destroy() : reply(response, STATUS),
    );
    await client.status();
    expect(await client.status()).toEqual(STATUS);
    await expect(client.deleteCells("s", {})).rejects.toMatchObject({ code: "unreachable" });
    expect(requests).toHaveLength(4);
  });
});

const circular = {};
circular.self = circular;

test.each([
  [
    "event 2: the number 9007199254740992 may have lost digits",
    (c) => c.post("s", [{}, { a: [{ id: 2 ** 53 }] }]),
  ],
  ["may have lost digits", (c) => c.post("s", [{ id: { toJSON: () => -(2 ** 53) } }])],
  ["may have lost digits", (c) => c.contains("s", [["shop", 2 ** 53]])],
  ["may have lost digits", (c) => c.count("s", { where: { id: 1e21 } })],
  [
    "may have lost digits",
    (c) => c.compare({ op: "union", sets: [{ sketch: "s", where: { id: 2 ** 53 } }] }),
  ],
  ["NaN can't be sent", (c) => c.post("s", [{ id: NaN }])],
  ["circular", (c) => c.post("s", [circular])],
  ["event 1: it is not an object", (c) => c.post("s", ['{"id":1}'])],
  ["events must be an array", (c) => c.post("s", { id: 1 })],
  ["keys must be an array", (c) => c.contains("s", "ada")],
  ["invalid Date", (c) => c.contains("s", ["a"], { from: new Date(NaN) })],
  ["valid Date", (c) => c.deleteCells("s", { from: new Date(NaN) })],
  ["from must be", (c) => c.deleteCells("s", { from: [] })],
  ["where.a has no value", (c) => c.deleteCells("s", { where: { a: [] } })],
  ["where.a has no value", (c) => c.deleteCells("s", { where: { a: undefined } })],
  ["where.a has no value", (c) => c.contains("s", ["a"], { where: { a: undefined } })],
  ["where must be a plain object", (c) => c.deleteCells("s", { where: new Map([["a", "b"]]) })],
  ["give the cells to delete", (c) => c.deleteCells("s")],
])("a bad argument sends nothing: %s", async (message, call) => {
  const client = connect({ url: "http://127.0.0.1", fetch: () => Promise.reject(new Error("it was sent")) });
  await expect(call(client)).rejects.toMatchObject({
    code: "bad_request",
    message: expect.stringContaining(message),
  });
});
