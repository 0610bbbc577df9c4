import type { Grant, Tokens } from "@sketchd/runtime";
import type { ConfiguredSketch } from "../configured-sketch.ts";
import type { KeyBatcher } from "../key-batcher.ts";
import type { Pending } from "../pending.ts";
import type { Protocol, Reply } from "../replies.ts";
import type { Word } from "../words.ts";

export type Outcome = Reply | Pending<Reply> | Promise<Reply>;

/** The state of one connection, which commands may use and change. */
export interface Client {
  readonly id: number;
  readonly version: string;
  readonly keys: KeyBatcher;
  /** The configured sketch of this name, if there is one. */
  sketchOf(key: Word): ConfiguredSketch | undefined;
  /** Unset when no token is required. */
  readonly tokens: Tokens | undefined;
  /** Unset until the client has authenticated. */
  grant: Grant | undefined;
  protocol: Protocol;
  name: Buffer | null;
  /** Set by CLIENT TRACKING ON. It stays set, since a reply from before an OFF may not have been sent yet. */
  hasTracked: boolean;
}

export interface Command {
  /** The minimum and maximum number of arguments, not counting the command's name. */
  readonly arity: readonly [number, number];
  /** How many of the first arguments are keys. None if unset. */
  readonly keys?: number;
  /** How many of the first arguments are keys that it may change. Unset for a command that only reads. */
  readonly writes?: number;
  /** Set for the commands with which a client authenticates. */
  readonly needsNoAuth?: true;
  /**
   * Whether the command must run alone, after the commands before it have finished. Any other command must hand all its
   * work to `client.keys` before its first `await`, which is what keeps a pipeline in order.
   */
  isBarrier?(args: readonly Word[]): boolean;
  /** Roughly the memory of the values that the command reads. By default it is a little for each key. */
  readBytes?(args: readonly Word[]): number;
  readonly run: (client: Client, args: readonly Word[]) => Outcome;
}

/** Commands by their lower-case names. */
export type Commands = Readonly<Record<string, Command>>;

/** Stands for "no limit" in `arity`, `keys` and `writes`. */
export const ALL = Infinity;
