// Bundles the command with the workspace packages inlined. Outside packages stay dependencies of the root.
import { readFileSync } from "node:fs";
import { build } from "esbuild";

const root = JSON.parse(readFileSync("../../package.json", "utf8"));

await build({
  entryPoints: { sketchd: "src/main.ts" },
  outdir: "dist",
  bundle: true,
  platform: "node",
  format: "esm",
  target: "node20",
  external: Object.keys(root.dependencies),
  define: { SKETCHD_VERSION: JSON.stringify(root.version) },
  logLevel: "warning",
});
