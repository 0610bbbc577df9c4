import { execFile, execFileSync, spawnSync } from "node:child_process";
import { chownSync, existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { freePort } from "./scratch.ts";
import { spawnServer } from "./server-process.ts";

/** The folder of PostgreSQL's server programs, which Debian keeps off the path. */
export function postgresPrograms(): string | undefined {
  const folder = spawnSync("pg_config", ["--bindir"], { encoding: "utf8" }).stdout?.trim();
  return folder && existsSync(join(folder, "initdb")) ? folder : undefined;
}

/** An empty PostgreSQL on loopback. */
export async function startPostgres(): Promise<{ url: string; stop(): Promise<void> }> {
  // PostgreSQL refuses to run as root, and another user can't enter the run's scratch folder.
  const folder = mkdtempSync(join(tmpdir(), "sketchd-postgres-"));
  const asUser =
    process.getuid!() === 0 ? ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] : [];
  if (asUser.length > 0) chownSync(folder, Number(execFileSync("id", ["-u", "nobody"])), 0);
  const command = (program: string, ...args: string[]) => [
    ...asUser,
    join(postgresPrograms()!, program),
    "-D",
    join(folder, "data"),
    ...args,
  ];

  const [init, ...args] = command("initdb", "--username=test", "--auth=trust", "--no-sync", "--no-locale");
  await promisify(execFile)(init, args, { cwd: folder });
  const port = await freePort();
  const server = spawnServer(
    command("postgres", "-h", "127.0.0.1", "-p", `${port}`, "-k", folder, "-F"),
    join(folder, "postgres.log"),
    "ready to accept connections",
  );
  await server.ready;
  return {
    url: `postgres://test@127.0.0.1:${port}/postgres`,
    async stop() {
      await server.kill();
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}
