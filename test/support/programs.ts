import { spawnSync } from "node:child_process";

/** Whether a program is installed and exits with 0 on these arguments. */
export function succeeds(program: string, ...args: string[]): boolean {
  return spawnSync(program, args, { stdio: "ignore", timeout: 20_000 }).status === 0;
}
