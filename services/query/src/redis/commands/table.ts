import { RedisError } from "../errors.ts";
import { type Reply, simple } from "../replies.ts";
import { excerpt, lowerCase, type Word } from "../words.ts";
import { BLOOM_COMMANDS } from "./bloom.ts";
import { ALL, type Command } from "./command.ts";
import { CONNECTION_COMMANDS } from "./connection.ts";
import { HLL_COMMANDS } from "./hll.ts";
import { KEY_COMMANDS } from "./keys.ts";

/** Every command except MULTI, EXEC, DISCARD and QUIT, which `Session` handles. */
export const COMMANDS: ReadonlyMap<string, Command> = new Map(
  Object.entries<Command>({
    ...HLL_COMMANDS,
    ...BLOOM_COMMANDS,
    ...KEY_COMMANDS,
    ...CONNECTION_COMMANDS,
    command: { arity: [0, ALL], run: (_client, [subcommand]) => listCommands(subcommand) },
  }),
);

/** redis-cli sends COMMAND DOCS first. When that fails, it uses its own help, and asks for the plain list. */
function listCommands(subcommand: Word | undefined): Reply {
  if (subcommand !== undefined && lowerCase(subcommand) === "count") return COMMANDS.size;
  if (subcommand !== undefined)
    throw new RedisError(`ERR unknown subcommand '${excerpt(subcommand)}'. sketchd has COMMAND COUNT.`);
  return Array.from(COMMANDS, ([name, { arity, keys = 0, writes }]) => {
    const [fewest, most] = arity;
    const flags = keys === 0 ? [] : [simple(writes ? "write" : "readonly")];
    const first = Math.min(keys, 1);
    return [name, (fewest === most ? 1 : -1) * (fewest + 1), flags, first, keys === ALL ? -1 : keys, first];
  });
}
