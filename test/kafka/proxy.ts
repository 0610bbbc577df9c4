import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";

/** A loopback proxy in front of a test's own broker. */
export async function startProxy(port: number, target: number) {
  const sockets = new Set<Socket>();
  const proxy = {
    /** While set, bytes vanish and connections stay open. */
    silent: false,
    /** While set, new connections are closed at once. */
    refusing: false,
    /** The bytes forwarded so far, in both directions together. */
    bytes: 0,
    /** Sees what the broker sends, and may change it in place. */
    tamper: undefined as ((chunk: Buffer) => void) | undefined,
    cut: () => sockets.forEach((socket) => socket.destroy()),
    async stop() {
      proxy.cut();
      await once(server.close(), "close");
    },
  };

  function forward(from: Socket, to: Socket, fromBroker: boolean) {
    sockets.add(from.setNoDelay());
    from.on("data", (chunk) => {
      if (fromBroker) proxy.tamper?.(chunk);
      if (proxy.silent) return;
      proxy.bytes += chunk.length;
      to.write(chunk);
    });
    from.on("error", () => {});
    from.on("close", () => {
      sockets.delete(from);
      to.destroy();
    });
  }

  const server = createServer((client) => {
    if (proxy.refusing) return void client.destroy();
    const broker = connect(target, "127.0.0.1");
    forward(client, broker, false);
    forward(broker, client, true);
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  return proxy;
}
