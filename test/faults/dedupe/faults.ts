import { setTimeout as sleep } from "node:timers/promises";
import { Mutex } from "async-mutex";
import { SESSION_TIMEOUT_MS } from "../../../packages/kafka/src/group/session.ts";
import { CHECKPOINT_TRAPS, type Fault, kill, pause, scale, wipe } from "../faults.ts";
import type { Stage } from "./stage.ts";

/** Else runs that share the link would heal each other's cuts. */
const linkOutage = new Mutex();

export const DEDUPE_FAULTS = {
  "kill a process": kill("dedupe"),
  "kill it in a transaction": kill("dedupe", ["within a checkpoint"]),
  "kill it between a commit and its disk": kill("dedupe", ["before the mirror"]),
  "kill it between routing and committing": kill("dedupe", ["before committing"]),
  "pause a process": pause("dedupe", [undefined, "before committing", ...CHECKPOINT_TRAPS]),
  "wipe a data directory": wipe("dedupe"),
  "scale out and in": scale("dedupe"),

  "cut the link": ({ regions: { us } }, random) =>
    linkOutage.runExclusive(async () => {
      if (random.below(2)) us.sever();
      else us.link.silent = true;
      await sleep(random.between(SESSION_TIMEOUT_MS / 2, SESSION_TIMEOUT_MS + 2000));
      us.heal();
    }),
} satisfies Record<string, Fault<Stage>>;
