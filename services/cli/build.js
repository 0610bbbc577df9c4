// Bundles the command with the workspace packages inlined. Third-party packages stay dependencies of the root.
import { readFileSync, rmSync } from "node:fs";
import { build } from "esbuild";

const root = JSON.parse(readFileSync("../../package.json", "utf8"));

rmSync("dist", { recursive: true, force: true });
await build({
  entryPoints: { sketchd: "src/main.ts" },
  outdir: "dist",
  bundle: true,
  // Without splitting, the libraries of dynamically imported modules would be loaded at startup too.
  splitting: true,
  platform: "node",
  format: "esm",
  target: "node20",
  external: Object.keys(root.dependencies),
  define: { SKETCHD_VERSION: JSON.stringify(root.version) },
  logLevel: "warning",
});
