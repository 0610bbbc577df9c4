import { setTimeout as sleep } from "node:timers/promises";
import {
  type ErrorCode,
  FORMAT_VERSION,
  hasCode,
  isWrite,
  messageOf,
  type Owners,
  PROTOBUF_TYPE,
  type Shards,
  SHARDS_PATH,
  SketchdError,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Agent, request } from "undici";
import { within } from "./deadline.ts";

/** Long enough for a shard to change hands in good order. */
const PATIENCE_MS = 2000;
const RETRY_PAUSE_MS = 100;
/** How long a merger, or Kafka, may take over something that is no work. */
const PROMPT_MS = 1000;
/** Half a group session. A merger that is busy, on a host that is too, can be silent for a second or two. */
const SILENCE_MS_MAX = 5000;
const CALL_MS_MAX = 300_000;
const DELTAS_PER_CALL = 16;
const NO_BODY = new Uint8Array();

/** Any other owner would refuse in the same way. */
const FINAL_CODES: readonly ErrorCode[] = [
  "bad_request",
  "bad_sketch",
  "too_large",
  "catching_up",
  "uncertain",
  "unreadable",
];

/** Failures after which a request can't have been sent. */
const UNSENT = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH|UND_ERR_CONNECT_TIMEOUT)$/;

interface Care {
  readonly patienceMs?: number;
  /** The call must not be repeated if a merger may have had it. */
  readonly once?: boolean;
}

interface Options {
  readonly token?: string;
  /** What mergers' certificates are checked against, if not the system's authorities. */
  readonly ca?: string;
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
  readonly #agent: Agent;
  readonly #headers: Record<string, string>;
  #urls: ReadonlyMap<number, string> = new Map();
  #locating: Promise<void> | undefined;

  constructor(owners: Owners, { token, ca, local }: Options) {
    this.#agent = new Agent({
      connect: { ca, timeout: PROMPT_MS },
      headersTimeout: CALL_MS_MAX,
      bodyTimeout: CALL_MS_MAX,
    });
    this.#headers = { "content-type": PROTOBUF_TYPE, ...(token && { authorization: `Bearer ${token}` }) };
    this.#owners = owners;
    this.#local = local;
  }

  async select(shard: number, selection: pb.Selection): Promise<pb.Part> {
    try {
      if (this.#local?.serves(shard)) return await this.#local.select(shard, selection);
    } catch (error) {
      // It may be moving, which the call below waits out.
      if (!hasCode(error, "unavailable")) throw error;
    }
    return pb.Part.decode(await this.#call(shard, "select", pb.Selection.encode(selection).finish()));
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
    return this.#agent.destroy();
  }

  async #call(
    shard: number,
    method: string,
    body: Uint8Array,
    { patienceMs = PATIENCE_MS, once = false }: Care = {},
  ): Promise<Uint8Array> {
    const deadline = performance.now() + patienceMs;
    let spareTry = true;
    for (;;) {
      const owner = this.#urls.get(shard);
      let reason = "no merger owns it";
      try {
        if (owner !== undefined) return await this.#send(owner, shard, method, body);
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
    return within(PROMPT_MS, "Kafka", this.#locating);
  }

  /** No timeout tells a long scan from a hung merger, so a slow call goes on while the merger answers another. */
  async #send(owner: string, shard: number, method: string, body: Uint8Array): Promise<Uint8Array> {
    const hung = new AbortController();
    const watchdog = setInterval(() => {
      this.#post(owner, shard, "status", NO_BODY, AbortSignal.timeout(SILENCE_MS_MAX)).catch(
        (error: unknown) => {
          if (!(error instanceof SketchdError)) hung.abort(new Error("the merger has stopped answering"));
        },
      );
    }, PROMPT_MS);
    try {
      return await this.#post(owner, shard, method, body, hung.signal);
    } finally {
      clearInterval(watchdog);
    }
  }

  async #post(
    owner: string,
    shard: number,
    method: string,
    body: Uint8Array,
    signal: AbortSignal,
  ): Promise<Buffer> {
    const response = await request(new URL(`${SHARDS_PATH}/${shard}/${method}`, owner), {
      dispatcher: this.#agent,
      method: "POST",
      headers: this.#headers,
      body,
      signal,
    });
    if (response.statusCode < 300) return Buffer.from(await response.body.arrayBuffer());
    const { code, detail } = (await response.body.json().catch(() => ({}))) as {
      code?: string;
      detail?: string;
    };
    if (response.statusCode === 401 || response.statusCode === 403) {
      throw new SketchdError(
        "unavailable",
        "the merger refuses this process; both need the same auth.clusterToken",
      );
    }
    const problem = detail ?? `HTTP status ${response.statusCode}`;
    // A merger that broke, or a proxy before it, says nothing of what was done.
    if (method === "execute" && (code === undefined || code === "internal")) throw new Error(problem);
    throw new SketchdError(FINAL_CODES.find((each) => each === code) ?? "unavailable", problem);
  }
}
