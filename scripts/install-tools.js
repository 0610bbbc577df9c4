// `npm install --global git+…` runs `prepare` in a clone whose development dependencies it has not installed.
import { execSync } from "node:child_process";
import { existsSync } from "node:fs";

if (!existsSync("node_modules/turbo")) {
  execSync("npm ci --global=false --include=dev --ignore-scripts", { stdio: "inherit" });
}
