// Bundles the command with the workspace packages inlined. Outside packages stay dependencies of the root.
import { readFileSync, rmSync } from "node:fs";
import { build } from "esbuild";

const root = JSON.parse(readFileSync("../../package.json", "utf8"));

rmSync("dist", { recursive: true, force: true });
await build({
  entryPoints: { sketchd: "src/main.ts" },
  outdir: "dist",
  bundle: true,
  // Else what is imported on demand would have its libraries loaded at the start all the same.
  splitting: true,
  platform: "node",
  format: "esm",
  target: "node20",
  external: Object.keys(root.dependencies),
  define: { SKETCHD_VERSION: JSON.stringify(root.version) },
  logLevel: "warning",
});
