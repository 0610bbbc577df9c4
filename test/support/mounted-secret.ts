import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { tempDir } from "./scratch.ts";

/** A folder like a Secret's volume: each file is a link through `..data`, which an update swaps as the kubelet does. */
export function mountSecret(files: Record<string, string>) {
  const folder = tempDir();
  const path = (name: string) => join(folder, name);
  let version = 0;
  function update(changes: Record<string, string>) {
    files = { ...files, ...changes };
    mkdirSync(path(`..${++version}`));
    for (const [name, text] of Object.entries(files)) writeFileSync(path(`..${version}/${name}`), text);
    symlinkSync(`..${version}`, path("..data_tmp"));
    renameSync(path("..data_tmp"), path("..data"));
    rmSync(path(`..${version - 1}`), { recursive: true, force: true });
  }
  update({});
  for (const name of Object.keys(files)) symlinkSync(`..data/${name}`, path(name));
  return { path, update };
}
