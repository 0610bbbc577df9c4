import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync } from "node:fs";
import { until } from "./until.ts";

// The shell becomes the server, and leaves behind a watcher that kills their process group once our end
// of the pipe closes. So no server outlives us, even if we are killed with no chance to clean up.
const TETHER = 'exec 3<&0; (read _ <&3; kill -9 0) & exec "$@"';

// Linux's autogroup scheduler divides the CPU equally among process sessions, and each server has a session of its own.
// All of jest's workers together would get one server's share, and the proxies that run in them would stall until
// consumer group sessions time out.
const LOWER_PRIORITY = process.env.JEST_WORKER_ID ? "{ echo 5 >/proc/self/autogroup; } 2>/dev/null; " : "";

/** The arguments for `spawn` of a command that dies with this process. It needs `detached` and a pipe as stdin. */
export function tethered(command: readonly string[]): [string, string[]] {
  return ["sh", ["-c", LOWER_PRIORITY + TETHER, "sh", ...command]];
}

export interface ServerProcess {
  readonly pid: number;
  /** Resolves once the server has logged that it is ready. Rejects, with the end of its log, if it doesn't. */
  readonly ready: Promise<void>;
  /** Sends SIGKILL by default. Resolves once the process has exited. */
  kill(signal?: NodeJS.Signals): Promise<void>;
}

export function spawnServer(command: readonly string[], logFile: string, readyLine: string): ServerProcess {
  const log = openSync(logFile, "w");
  const child = spawn(...tethered(command), { detached: true, stdio: ["pipe", log, log] });
  closeSync(log);
  const exited = once(child, "exit");

  const logged = () => readFileSync(logFile, "utf8");
  const running = () => child.exitCode === null && child.signalCode === null;

  async function kill(signal: NodeJS.Signals = "SIGKILL") {
    child.kill(signal);
    await exited;
  }

  async function becomeReady() {
    const started = await until(() => !running() || logged().includes(readyLine), readyLine, 110_000).then(
      running,
      () => false,
    );
    if (started) return;
    await kill();
    throw new Error(`${command[0]} did not start. Its log ends:\n${logged().slice(-4000)}`);
  }

  return { pid: child.pid!, ready: becomeReady(), kill };
}
