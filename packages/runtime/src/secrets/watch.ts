import { sleepUntilTick } from "@sketchd/async";
import { type Logger, SketchdError } from "@sketchd/core";
import type { Config } from "../config/load.ts";
import type { Security } from "../server.ts";
import { type Right, Tokens } from "./tokens.ts";

const POLL_MS = 1000;

/** Reads the tokens that `roles` need. Until `signal` aborts, files of tokens and certificates are read again. */
export function watchSecrets(
  config: Config,
  roles: readonly string[],
  log: Logger,
  signal: AbortSignal,
): Security {
  const { auth, tls, kafka, peers } = config;
  const tokens = auth && new Tokens(auth, neededRights(config, roles));
  for (const secrets of [tokens, tls, kafka?.ssl, ...Array.from(peers.values(), ({ ssl }) => ssl)])
    if (secrets) void poll(secrets, log, signal);
  return { tokens, tls };
}

/** Throws if `auth` lacks a setting that the roles can't do without. The other roles serve only probes and metrics. */
function neededRights({ auth, kafka }: Config, roles: readonly string[]): Right[] {
  const needed: Right[] = [];
  if (roles.includes("query")) {
    if (!auth?.readToken && !auth?.writeToken)
      throw new SketchdError(
        "bad_config",
        "auth needs readToken, writeToken or both, for the query role's clients",
      );
    needed.push("read", "write");
  }
  if (kafka && (roles.includes("query") || roles.includes("merger"))) {
    if (!auth?.clusterToken)
      throw new SketchdError("bad_config", "auth needs clusterToken, with which query processes ask mergers");
    needed.push("cluster");
  }
  return needed;
}

async function poll(secrets: Pick<Tokens, "reload">, log: Logger, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    await secrets.reload(log);
    await sleepUntilTick(POLL_MS, signal);
  }
}
