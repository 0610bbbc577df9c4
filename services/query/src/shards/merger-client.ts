import { Batcher, singleFlight } from "@sketchd/async";
import {
  type ErrorCode,
  messageOf,
  PROTOBUF_TYPE,
  SELECTIONS_MAX,
  SHARDS_PATH,
  SketchdError,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { LRUCache } from "lru-cache";
import { Agent, errors, request } from "undici";

/** How long a merger, or Kafka, may take over a request that involves no real work. */
export const QUICK_REPLY_MS = 1000;
/** Half a consumer group's session timeout. A busy merger on a busy host can be silent for a second or two. */
const PROBE_TIMEOUT_MS = 5000;
const CALL_TIMEOUT_MS = 300_000;
export const NO_BODY = new Uint8Array();

/** Errors that any merger would give, so they keep their code. All others become `unavailable`, and are retried. */
const RELAYED_CODES: readonly ErrorCode[] = [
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
  /** The authority that mergers' certificates are checked against, in place of the system's. */
  readonly ca?: string;
}

export interface ShardCall {
  readonly shard: number;
  readonly method: "select" | "selectMany" | "union" | "execute" | "status";
  readonly body: Uint8Array;
  /** Set for writes to Redis keys, which aren't idempotent: they must not be repeated if a merger may have them. */
  readonly atMostOnce?: boolean;
}

/** Makes single attempts at calls to mergers, and says which failures may be retried. An `owner` is a merger's URL. */
export class MergerClient {
  readonly #agent: Agent;
  readonly #headers: Record<string, string>;
  readonly #selectBatchers = new Map<string, Batcher<ShardCall, Uint8Array | undefined>>();
  readonly #probes = new LRUCache<string, () => Promise<unknown>>({ max: 1024 });

  constructor({ token, ca }: Credentials) {
    this.#agent = new Agent({
      connect: { ca, timeout: QUICK_REPLY_MS },
      headersTimeout: CALL_TIMEOUT_MS,
      bodyTimeout: CALL_TIMEOUT_MS,
    });
    this.#headers = { "content-type": PROTOBUF_TYPE, ...(token && { authorization: `Bearer ${token}` }) };
  }

  /** No timeout can tell a long scan from a hung merger, so a slow call goes on while the merger answers probes. */
  async send(owner: string, call: ShardCall): Promise<Uint8Array> {
    const hung = new AbortController();
    const watchdog = setInterval(() => {
      this.#probe(owner, call.shard).catch((error: unknown) => {
        if (!(error instanceof SketchdError)) hung.abort(new Error("the merger has stopped answering"));
      });
    }, QUICK_REPLY_MS);
    try {
      return await this.#post(owner, call, hung.signal);
    } catch (cause) {
      if (cause instanceof SketchdError) throw cause;
      const reason = messageOf(cause);
      if (!call.atMostOnce || failedToConnect(cause))
        throw new SketchdError("unavailable", reason, { cause });
      throw new SketchdError("uncertain", `the write may or may not have happened: ${owner}: ${reason}`);
    } finally {
      clearInterval(watchdog);
    }
  }

  /** Sends a question's `select` calls to one merger in one request, since a request costs more than a small select. */
  async selectBatched(owner: string, call: ShardCall): Promise<Uint8Array> {
    let batcher = this.#selectBatchers.get(owner);
    if (!batcher) {
      const options = { sizeMax: SELECTIONS_MAX, isConcurrent: true };
      batcher = new Batcher((calls) => this.#selectMany(owner, calls), options);
      this.#selectBatchers.set(owner, batcher);
      // The next question gets its own batcher, so that a slow scan doesn't delay it.
      queueMicrotask(() => this.#selectBatchers.delete(owner));
    }
    const result = await batcher.add(call);
    // A shard that gave no result is asked again alone: it then waits out a restore, or reports its error.
    return result?.length ? result : this.send(owner, call);
  }

  close(): Promise<void> {
    return this.#agent.destroy();
  }

  async #selectMany(owner: string, calls: readonly ShardCall[]): Promise<Uint8Array[]> {
    if (calls.length === 1) return [];
    const shards = calls.map(({ shard }) => shard);
    const body = pb.Selections.encode({ shards, selections: calls.map(({ body }) => body) }).finish();
    const response = await this.send(owner, { shard: shards[0]!, method: "selectMany", body });
    return pb.ShardResults.decode(response).results;
  }

  /** Slow calls share one probe, since a probe for each would swamp a merger that is merely busy. */
  #probe(owner: string, shard: number): Promise<unknown> {
    const name = `${owner} ${shard}`;
    const call: ShardCall = { shard, method: "status", body: NO_BODY };
    const probe =
      this.#probes.get(name) ??
      singleFlight(() => this.#post(owner, call, AbortSignal.timeout(PROBE_TIMEOUT_MS)));
    this.#probes.set(name, probe);
    return probe();
  }

  /** Throws a `SketchdError` if the merger replied with an error, and any other error if the outcome is unknown. */
  async #post(owner: string, { shard, method, body }: ShardCall, signal: AbortSignal): Promise<Buffer> {
    const url = new URL(`${SHARDS_PATH}/${shard}/${method}`, owner);
    const options = { dispatcher: this.#agent, method: "POST", headers: this.#headers, body, signal };
    const { statusCode, body: response } = await request(url, options);
    if (statusCode < 300) return Buffer.from(await response.arrayBuffer());
    const { code, detail } = (await response.json().catch(() => ({}))) as { code?: string; detail?: string };
    if (statusCode === 401 || statusCode === 403) {
      throw new SketchdError(
        "unavailable",
        "the merger refuses this process; both need the same auth.clusterToken",
      );
    }
    const problem = detail ?? `HTTP status ${statusCode}`;
    // A merger says so of a dropped sketch. A 404 comes from a process that is no merger, and is retried.
    if (statusCode === 410 && code === "not_found") throw new SketchdError(code, problem);
    // An internal error, or a proxy's error page, doesn't say whether the commands ran.
    if (method === "execute" && (code === undefined || code === "internal")) throw new Error(problem);
    throw new SketchdError(RELAYED_CODES.find((each) => each === code) ?? "unavailable", problem);
  }
}

/** Whether no connection was opened, so that no merger can have received the request. */
function failedToConnect(error: unknown): boolean {
  // A host that has several addresses fails with one error for each.
  if (error instanceof AggregateError) return error.errors.every(failedToConnect);
  const { syscall } = error as NodeJS.ErrnoException;
  return syscall === "connect" || syscall === "getaddrinfo" || error instanceof errors.ConnectTimeoutError;
}
