import { randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** A unique name for a topic, consumer group or prefix, since the suites share a broker. */
export function uniqueName(prefix: string): string {
  return `${prefix}-${randomBytes(5).toString("hex")}`;
}

/** Creates an empty folder. Under jest, it is deleted when the run ends. */
export function tempDir(): string {
  return mkdtempSync(join(process.env.SKETCHD_TEST_SCRATCH ?? tmpdir(), "sketchd-"));
}

const givenPorts = new Set<number>();

/**
 * A free loopback port. It is below the ephemeral range, because an outgoing connection could take an ephemeral port
 * before its server has started, or between a kill and a restart.
 */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(10_000, 32_768);
    if (givenPorts.has(port)) continue;
    givenPorts.add(port);
    const server = createServer().listen(port, "127.0.0.1");
    try {
      await once(server, "listening");
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "EADDRINUSE") continue;
      throw error;
    }
    await once(server.close(), "close");
    return port;
  }
}
