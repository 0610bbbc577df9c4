import { once } from "node:events";
import { Agent, get } from "node:http";
import { text } from "node:stream/consumers";
import { until } from "@sketchd/test/support";
import { Registry } from "prom-client";
import { closeServer, createServer, listen } from "./server.ts";

const log = { debug() {}, info() {}, warn() {}, error() {} };

test("a server that stops turns unready, asks busy clients to leave, and finishes what is in flight", async () => {
  const server = createServer({ tokens: undefined, tls: undefined }, log, new Registry(), async () => true);
  let finish;
  server.get("/quick", () => "quick");
  server.get("/slow", () => new Promise((resolve) => (finish = resolve)));
  const url = await listen(server, "127.0.0.1", 0);
  const agent = new Agent({ keepAlive: true });
  async function ask(path) {
    const request = get(url + path, { agent });
    const [response] = await once(request, "response");
    const { statusCode: status, headers } = response;
    return {
      status,
      connection: headers.connection,
      body: await text(response),
      isReused: request.reusedSocket,
    };
  }

  const slow = ask("/slow");
  await until(() => finish, "the slow request");
  const before = await Promise.all([ask("/quick"), ask("/readyz")]);
  expect(before).toMatchObject(Array(2).fill({ status: 200, connection: "keep-alive" }));

  const closing = closeServer(server);
  expect(await Promise.all([ask("/quick"), ask("/readyz")])).toMatchObject([
    { status: 200, connection: "close", isReused: true },
    { status: 503, body: expect.stringContaining("stopping") },
  ]);
  await until(() => !server.server.listening, "the port to close");
  finish("slow");
  expect(await slow).toMatchObject({ status: 200, connection: "close", body: "slow" });
  await closing;
});
