import { rmSync } from "node:fs";
import { join } from "node:path";
import { Redis } from "ioredis";
import { freePort, tempDir } from "./scratch.ts";
import { spawnServer } from "./server-process.ts";

/** An empty Redis on loopback, with a client. */
export async function startRedis(): Promise<{
  port: number;
  pid: number;
  client: Redis;
  stop(): Promise<void>;
}> {
  const port = await freePort();
  const directory = tempDir();
  const server = spawnServer(
    ["redis-server", "--bind", "127.0.0.1", "--port", `${port}`, "--dir", directory, "--save", ""],
    join(directory, "redis.log"),
    "Ready to accept connections",
  );
  await server.ready;
  const client = new Redis(port, "127.0.0.1");
  return {
    port,
    pid: server.pid,
    client,
    async stop() {
      client.disconnect();
      await server.kill();
      rmSync(directory, { recursive: true, force: true });
    },
  };
}
