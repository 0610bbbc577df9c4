import { type ErrorCode, PROTOBUF_TYPE, SELECTIONS_MAX, SHARDS_PATH, SketchdError } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Agent, request } from "undici";

/** How long a merger, or Kafka, may take over something that is no work. */
export const PROMPT_MS = 1000;
/** Half a group session. A merger that is busy, on a host that is too, can be silent for a second or two. */
const SILENCE_MS_MAX = 5000;
const CALL_MS_MAX = 300_000;
export const NO_BODY = new Uint8Array();

/** Any other owner would refuse in the same way. */
export const FINAL_CODES: readonly ErrorCode[] = [
  "bad_request",
  "bad_sketch",
  "too_large",
  "incomplete",
  "catching_up",
  "uncertain",
  "unreadable",
];

export interface Credentials {
  readonly token?: string;
  /** What mergers' certificates are checked against, if not the system's authorities. */
  readonly ca?: string;
}

interface Bundle {
  readonly shards: number[];
  readonly selections: Uint8Array[];
  readonly parts: Promise<Uint8Array[]>;
}

/** Single attempts at calls to mergers. An `owner` is a merger's URL. */
export class MergerClient {
  readonly #agent: Agent;
  readonly #headers: Record<string, string>;
  readonly #gathering = new Map<string, Bundle>();
  readonly #probes = new Map<string, Promise<unknown>>();

  constructor({ token, ca }: Credentials) {
    this.#agent = new Agent({
      connect: { ca, timeout: PROMPT_MS },
      headersTimeout: CALL_MS_MAX,
      bodyTimeout: CALL_MS_MAX,
    });
    this.#headers = { "content-type": PROTOBUF_TYPE, ...(token && { authorization: `Bearer ${token}` }) };
  }

  /** No timeout tells a long scan from a hung merger, so a slow call goes on while the merger answers another. */
  async send(owner: string, shard: number, method: string, body: Uint8Array): Promise<Uint8Array> {
    const hung = new AbortController();
    const watchdog = setInterval(() => {
      this.#probe(owner, shard).catch((error: unknown) => {
        if (!(error instanceof SketchdError)) hung.abort(new Error("the merger has stopped answering"));
      });
    }, PROMPT_MS);
    try {
      return await this.#post(owner, shard, method, body, hung.signal);
    } finally {
      clearInterval(watchdog);
    }
  }

  /** Selections that are made of one owner at once share a request, which costs far more than a brief one does. */
  async selectBriefly(owner: string, shard: number, selection: Uint8Array): Promise<Uint8Array> {
    let bundle = this.#gathering.get(owner);
    if (!bundle || bundle.shards.length === SELECTIONS_MAX) bundle = this.#gather(owner);
    bundle.shards.push(shard);
    const index = bundle.selections.push(selection) - 1;
    const part = (await bundle.parts)[index];
    // Asked alone, the shard waits out a restore, or says what is wrong.
    return part?.length ? part : this.send(owner, shard, "select", selection);
  }

  close(): Promise<void> {
    return this.#agent.destroy();
  }

  /** Slow calls share one. A probe for each would swamp a merger that is only busy. */
  #probe(owner: string, shard: number): Promise<unknown> {
    const name = `${owner} ${shard}`;
    const probe =
      this.#probes.get(name) ??
      this.#post(owner, shard, "status", NO_BODY, AbortSignal.timeout(SILENCE_MS_MAX)).finally(() =>
        this.#probes.delete(name),
      );
    this.#probes.set(name, probe);
    return probe;
  }

  #gather(owner: string): Bundle {
    const [shards, selections]: [number[], Uint8Array[]] = [[], []];
    const parts = Promise.resolve().then(async () => {
      this.#gathering.delete(owner);
      if (shards.length === 1) return [];
      const body = pb.Selections.encode({ shards, selections }).finish();
      return pb.ShardResults.decode(await this.send(owner, shards[0]!, "selectMany", body)).results;
    });
    const bundle = { shards, selections, parts };
    this.#gathering.set(owner, bundle);
    return bundle;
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
