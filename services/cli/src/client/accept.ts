import { REDIS_KEYS, SketchdError } from "@sketchd/core";
import { describeGap, type ShownGap, type StatusAnswer } from "@sketchd/query";
import { callApi } from "./api.ts";
import { type ClientFlags, print } from "./flags.ts";
import { printable } from "./text.ts";

/** Clears a sketch's gaps or, without `--yes`, only shows them. */
export async function runAccept(
  name: string,
  flags: ClientFlags & { readonly yes?: boolean },
): Promise<void> {
  if (flags.yes) {
    const answer = await callApi(flags, (sketchd) => sketchd.acceptGaps(name));
    print(flags, answer, () =>
      report(name, answer.accepted, "Accepted. Answers no longer tell of these gaps."),
    );
  } else {
    const gaps = gapsOf(name, await callApi(flags, (sketchd) => sketchd.status()));
    const next =
      "Nothing was changed. With --yes these gaps are forgotten for good, and answers over them count as complete.";
    print(flags, { gaps }, () => report(name, gaps, next));
  }
}

function gapsOf(name: string, { sketches, redisKeys, shards }: StatusAnswer): ShownGap[] {
  if (name !== REDIS_KEYS && !Object.hasOwn(sketches, name)) {
    const known = Object.keys(sketches).join(", ") || "none";
    throw new SketchdError("not_found", printable(`there is no sketch "${name}"; configured: ${known}`));
  }
  const error = shards.find((shard) => shard.error)?.error;
  if (error) throw new SketchdError("unavailable", printable(`the gaps can't all be read: ${error}`));
  return (name === REDIS_KEYS ? redisKeys : sketches[name])?.gaps ?? [];
}

function report(name: string, gaps: readonly ShownGap[], outcome: string): string {
  const lines = gaps.map((gap) => `${name} lacks ${describeGap(gap)}`);
  return (gaps.length > 0 ? [...lines, outcome] : [`${name} has no gaps.`]).map(printable).join("\n");
}
