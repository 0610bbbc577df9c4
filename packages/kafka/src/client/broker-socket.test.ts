import { once } from "node:events";
import { createServer } from "node:net";
import { BrokerSocket } from "./broker-socket.ts";
import { Security } from "./security.ts";

test.each([
  ["HTTP", "HTTP/1.1 400 Bad Request\r\n\r\n"],
  ["Redis", "-ERR unknown command\r\n"],
  ["SMTP", "220 ready\r\n"],
])("a port that answers in %s is refused, and not taken to send a huge response", async (_name, answer) => {
  const server = createServer((socket) =>
    socket.on("error", () => {}).once("data", () => socket.end(answer)),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  try {
    const address = { host: "127.0.0.1", port: server.address().port };
    const socket = new BrokerSocket(
      address,
      new Security({}, "kafka"),
      new AbortController().signal,
      () => {},
    );
    await socket.connected;
    await expect(socket.exchange(3, 12, [])).rejects.toThrow("its answer is not Kafka's");
  } finally {
    server.close();
  }
});
