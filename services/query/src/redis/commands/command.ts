import type { Sketch } from "@sketchd/core";
import type { Right, Tokens } from "@sketchd/runtime";
import type { Cluster } from "../../options.ts";
import type { KeyQueue } from "../key-queue.ts";
import type { Protocol, Reply } from "../replies.ts";

/** What a command may use and change: one for each connection. */
export interface Client {
  readonly id: number;
  readonly cluster: Cluster;
  readonly version: string;
  readonly keys: KeyQueue;
  /** The configured sketch of this name, if there is one. */
  sketchOf(key: Buffer): Sketch | undefined;
  /** Unset where none is needed. */
  readonly tokens: Tokens | undefined;
  /** Unset until it has given a token. */
  right: Right | undefined;
  protocol: Protocol;
  name: Buffer | null;
}

export interface Command {
  /** The fewest and the most arguments, not counting its name. */
  readonly arity: readonly [number, number];
  /** How many of the first arguments are keys. None if unset. */
  readonly keys?: number;
  /** How many of the first arguments are keys that it may change. Unset for a command that only reads. */
  readonly writes?: number;
  /** It is how a client gives its token. */
  readonly isOpen?: true;
  /**
   * Whether it must run alone, after the commands before it have finished. Any other command has to give
   * `client.keys` all its work before its first `await`: that is what keeps a pipeline in order.
   */
  isBarrier?(args: readonly Buffer[]): boolean;
  run(client: Client, args: readonly Buffer[]): Reply | Promise<Reply>;
}

/** By name, in lower case. */
export type Commands = Readonly<Record<string, Command>>;

/** As `arity`'s second number, `keys` or `writes`. */
export const ALL = Infinity;
