import { randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** For topics, groups and prefixes, since suites share a broker. */
export function uniqueName(prefix: string): string {
  return `${prefix}-${randomBytes(5).toString("hex")}`;
}

/** A new, empty folder. Under jest it goes when the run ends. */
export function tempDir(): string {
  return mkdtempSync(join(process.env.SKETCHD_TEST_SCRATCH ?? tmpdir(), "sketchd-"));
}

const givenPorts = new Set<number>();

/**
 * A loopback port that nothing listens on. It lies below the ephemeral range, where an outgoing
 * connection could take it before its server has started, or between a kill and a restart.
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
