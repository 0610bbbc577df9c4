// The suite's own build of the command, so that the product needs no option for it.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { FaultPoint } from "@sketchd/core";
import { build } from "esbuild";
import { tempDir } from "../support/index.ts";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** Replaces a text that must occur exactly once in its file. */
export interface Patch {
  file: string;
  find: string;
  replace: string;
}

/** Without this patch, a light load would never reach the state topic. */
const EARLY_CHECKPOINTS: Patch = {
  file: "services/merger/src/shard/checkpoints.ts",
  find: "const REPLAY_BYTES_MIN = 64 * MiB;",
  replace: "const REPLAY_BYTES_MIN = 64 * 1024;",
};

/** See `prolongSessions`. */
const LONG_SESSIONS: Patch[] = ["SESSION_TIMEOUT_MS = ", "REBALANCE_TIMEOUT_MS = "].map((find) => ({
  file: "packages/kafka/src/group/session.ts",
  find,
  replace: `${find}hasLongSessions ? 45_000 : `,
}));

/** Makes the product's fault points stop the process. */
const TRAPS: Patch = {
  file: "packages/core/src/fault-points.ts",
  find: "= () => {};",
  replace: "= (point, applies = true) => applies && stopIfTrapped(point);",
};

export const STANDBY_ANSWERED = "a standby answered";

/** A metric would be lost with each process that is killed. */
const LOGGED_STANDBY_ANSWERS: Patch = {
  file: "services/merger/src/standby/standby.ts",
  find: "this.#read(select, selection.appliedOffset)",
  replace: `this.#read(select, selection.appliedOffset).then((result) => {
    if (!result.isLong) this.#context.log.debug({}, "${STANDBY_ANSWERED}");
    return result;
  })`,
};

export interface Bundle {
  program: string[];
  /** While this file exists, the process will delete it at the trap and send itself SIGSTOP. */
  trapFile(pid: number, trap: FaultPoint): string;
  /** Processes that start from now on get sessions that outlast a pause which a schedule needs. */
  prolongSessions(): void;
  /** From now on, the connections to port `to` of the process that listens on `from` go to port `via` instead. */
  divert(from: number, to: number, via: number): void;
}

export async function buildBundle(mutation: readonly Patch[] = []): Promise<Bundle> {
  const directory = tempDir();
  const [outfile, traps] = [join(directory, "sketchd.mjs"), join(directory, "traps")];
  const longSessions = join(directory, "long-sessions");
  const diversions = join(directory, "diversions");
  mkdirSync(traps);
  mkdirSync(diversions);
  symlinkSync(join(ROOT, "node_modules"), join(directory, "node_modules"));

  const patched = applyPatches([
    EARLY_CHECKPOINTS,
    ...LONG_SESSIONS,
    TRAPS,
    LOGGED_STANDBY_ANSWERS,
    ...mutation,
  ]);
  const banner = `
    import * as trapFs from "node:fs";
    import { Socket as DivertedSocket } from "node:net";
    const connectDirectly = DivertedSocket.prototype.connect;
    DivertedSocket.prototype.connect = function (...args) {
      // net.connect passes its arguments on as one array.
      const given = Array.isArray(args[0]) ? args[0] : args;
      const ownPort = process.argv[process.argv.lastIndexOf("--port") + 1];
      const file = ${JSON.stringify(diversions)} + "/" + ownPort + " " + given[0].port;
      if (trapFs.existsSync(file)) given[0] = { ...given[0], port: Number(trapFs.readFileSync(file, "utf8")) };
      return connectDirectly.apply(this, args);
    };
    globalThis.hasLongSessions = trapFs.existsSync(${JSON.stringify(longSessions)});
    globalThis.stopIfTrapped = (trap) => {
      const file = ${JSON.stringify(traps)} + "/" + process.pid + " " + trap;
      if (!trapFs.existsSync(file)) return;
      trapFs.rmSync(file);
      process.kill(process.pid, "SIGSTOP");
    };`;

  const { dependencies, version } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  await build({
    entryPoints: [join(ROOT, "services/cli/src/main.ts")],
    outfile,
    bundle: true,
    platform: "node",
    format: "esm",
    target: "node20",
    external: Object.keys(dependencies),
    define: { SKETCHD_VERSION: JSON.stringify(version) },
    banner: { js: banner },
    plugins: [
      {
        name: "patches",
        setup: (plugin) =>
          plugin.onLoad({ filter: /\.ts$/ }, ({ path }) => {
            const contents = patched.get(path);
            return patched.delete(path) ? { contents, loader: "ts" } : undefined;
          }),
      },
    ],
  });
  if (patched.size > 0) throw new Error(`Patched, but not bundled: ${[...patched.keys()].join(", ")}`);
  return {
    program: [process.execPath, outfile],
    trapFile: (pid, trap) => join(traps, `${pid} ${trap}`),
    prolongSessions: () => writeFileSync(longSessions, ""),
    divert: (from, to, via) => writeFileSync(join(diversions, `${from} ${to}`), `${via}`),
  };
}

function applyPatches(patches: readonly Patch[]): Map<string, string> {
  const sources = new Map<string, string>();
  for (const { file, find, replace } of patches) {
    const path = join(ROOT, file);
    const parts = (sources.get(path) ?? readFileSync(path, "utf8")).split(find);
    if (parts.length !== 2)
      throw new Error(`The fault suite patches "${find}", which ${file} has ${parts.length - 1} times`);
    sources.set(path, parts.join(replace));
  }
  return sources;
}
