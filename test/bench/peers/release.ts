// Builds the released sketchd from the repository's history, once.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { CACHE } from "../../support/kafka/jars.ts";

export const RELEASE = { version: "0.1.0", commit: "decaa8e" };
const ROOT = fileURLToPath(new URL("../../..", import.meta.url));

/** The command that runs the release. */
export function releasedProgram(): string[] {
  const folder = join(CACHE, `release-${RELEASE.commit}`);
  const doneFile = join(folder, "built");
  if (!existsSync(doneFile)) {
    const archive = spawnSync("git", ["archive", RELEASE.commit], { cwd: ROOT, maxBuffer: Infinity });
    const problem = `this clone lacks commit ${RELEASE.commit}, which is release ${RELEASE.version}`;
    assert(archive.status === 0, `${problem}; use a full clone, or run "git fetch --unshallow"`);
    console.error(`  building release ${RELEASE.version} in ${folder}`);
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(folder, { recursive: true });
    execFileSync("tar", ["-x"], { cwd: folder, input: archive.stdout });
    for (const command of ["ci --ignore-scripts --no-audit", "run build"])
      execFileSync("npm", command.split(" "), { cwd: folder, stdio: ["ignore", 2, 2] });
    writeFileSync(doneFile, "");
  }
  return [process.execPath, join(folder, "services/cli/dist/sketchd.js")];
}
