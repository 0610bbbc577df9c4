import { setTimeout as sleep } from "node:timers/promises";
import { withTimeout } from "@sketchd/async";
import {
  FORMAT_VERSION,
  hasCode,
  isWrite,
  messageOf,
  type Owners,
  type Shards,
  SketchdError,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { type Credentials, FINAL_CODES, MergerClient, NO_BODY, PROMPT_MS } from "./merger-client.ts";

/** Long enough for a shard to change hands in good order. */
const PATIENCE_MS = 2000;
const RETRY_PAUSE_MS = 100;
const DELTAS_PER_CALL = 16;

/** Failures after which a request can't have been sent. */
const UNSENT = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH|UND_ERR_CONNECT_TIMEOUT)$/;

interface Care {
  readonly patienceMs?: number;
  /** The call must not be repeated if a merger may have had it. */
  readonly once?: boolean;
  readonly isBrief?: boolean;
}

interface Options extends Credentials {
  /** The merger of this process, if it has one. Questions about its shards need no connection. */
  readonly local?: Pick<Shards, "select"> & { serves(shard: number): boolean };
}

/** The shards, at whichever mergers own them. */
export function remoteShards(owners: Owners, options: Options = {}): Shards & { close(): Promise<void> } {
  return new RemoteShards(owners, options);
}

class RemoteShards implements Shards {
  readonly #owners: Owners;
  readonly #local: Options["local"];
  readonly #client: MergerClient;
  #urls: ReadonlyMap<number, string> = new Map();
  #locating: Promise<void> | undefined;

  constructor(owners: Owners, { local, ...credentials }: Options) {
    this.#client = new MergerClient(credentials);
    this.#owners = owners;
    this.#local = local;
  }

  async select(shard: number, selection: pb.Selection, isBrief?: boolean): Promise<pb.ShardResult> {
    try {
      if (this.#local?.serves(shard)) return await this.#local.select(shard, selection);
    } catch (error) {
      // It may be moving, which the call below waits out.
      if (!hasCode(error, "unavailable")) throw error;
    }
    return pb.ShardResult.decode(
      await this.#call(shard, "select", pb.Selection.encode(selection).finish(), { isBrief }),
    );
  }

  async union(shard: number, deltas: readonly Uint8Array[]): Promise<void> {
    for (let start = 0; start < deltas.length; start += DELTAS_PER_CALL) {
      const write = pb.Write.encode({ deltas: deltas.slice(start, start + DELTAS_PER_CALL) }).finish();
      await this.#call(shard, "union", write);
    }
  }

  async execute(shard: number, commands: readonly pb.KeyCommand[]): Promise<pb.KeyReply[]> {
    const body = pb.KeyRequest.encode({ version: FORMAT_VERSION, commands: [...commands] }).finish();
    const answer = await this.#call(shard, "execute", body, { once: commands.some(isWrite) });
    return pb.KeyResponse.decode(answer).replies as pb.KeyReply[];
  }

  async status(shard: number): Promise<pb.ShardStatus> {
    // Whoever asks for status wants to hear of an outage, not to sit it out.
    return pb.ShardStatus.decode(await this.#call(shard, "status", NO_BODY, { patienceMs: 0 }));
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  async #call(
    shard: number,
    method: string,
    body: Uint8Array,
    { patienceMs = PATIENCE_MS, once = false, isBrief = false }: Care = {},
  ): Promise<Uint8Array> {
    const deadline = performance.now() + patienceMs;
    let spareTry = true;
    for (let isFirst = true; ; isFirst = false) {
      const owner = this.#urls.get(shard);
      let reason = "no merger owns it";
      try {
        if (owner !== undefined && isBrief && isFirst)
          return await this.#client.selectBriefly(owner, shard, body);
        if (owner !== undefined) return await this.#client.send(owner, shard, method, body);
      } catch (error) {
        if (FINAL_CODES.some((code) => hasCode(error, code))) throw error;
        reason = `${owner ?? ""}: ${messageOf(error)}`;
        if (
          once &&
          !(error instanceof SketchdError) &&
          !UNSENT.test((error as NodeJS.ErrnoException).code ?? "")
        ) {
          // So that the next call doesn't go to a merger that hangs.
          this.#locate().catch(() => undefined);
          throw new SketchdError("uncertain", `the write may or may not have happened: ${reason}`);
        }
      }
      await this.#locate().catch((error: unknown) => {
        reason += `, and its owner can't be looked up: ${messageOf(error)}`;
      });
      const moved = this.#urls.get(shard) !== owner;
      if (performance.now() >= deadline) {
        // Finding that an owner of long ago hangs can take all the time, so a new one still gets a try.
        if (!moved || !spareTry)
          throw new SketchdError("unavailable", `shard ${shard} is unavailable: ${reason}`);
        spareTry = owner === undefined;
      }
      if (!moved) await sleep(RETRY_PAUSE_MS);
    }
  }

  /** Calls that fail together share one look-up. */
  #locate(): Promise<void> {
    this.#locating ??= this.#owners
      .locate()
      .then((urls) => void (this.#urls = urls))
      .finally(() => (this.#locating = undefined));
    return withTimeout(PROMPT_MS, "Kafka", this.#locating);
  }
}
