import { Batcher, sleep } from "@sketchd/async";
import { type ErrorCode, PROTOBUF_TYPE, SELECTIONS_MAX, SHARDS_PATH, SketchdError } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { type Lane, MergerPool, NoResponse } from "./merger-pool.ts";

/** How long a call waits for a restore. Most restores are short, and a late answer is better than a refusal. */
const RESTORE_WAIT_MS = 5000;
const RESTORE_POLL_MS = 50;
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

/** Both may be rotated, so they are looked up for each request or connection. */
export interface Credentials {
  readonly token?: () => string | undefined;
  /** The authority that mergers' certificates are checked against, in place of the system's. */
  readonly ca?: () => string | undefined;
}

export interface ShardCall {
  readonly shard: number;
  readonly method: "select" | "selectMany" | "union" | "execute" | "status" | "dump";
  readonly lane: Lane;
  readonly body: Uint8Array;
  /** Set for writes to Redis keys, which aren't idempotent: they must not be repeated if a merger may have them. */
  readonly atMostOnce?: boolean;
  /** Called with the time that an attempt has waited for a connection. */
  readonly onDequeued?: (queuedMs: number) => void;
  /** Set for reads, which a standby may answer. Called when the merger is silent or is restoring. The call goes on. */
  readonly onSlow?: () => void;
}

/** A merger's refusal, or a proxy's error page, which has neither `code` nor `detail`. */
interface Problem {
  readonly status: number;
  readonly code?: string;
  readonly detail?: string;
}

/** Makes single attempts at calls to mergers, and says which failures may be retried. An `owner` is any merger's URL. */
export class MergerClient {
  readonly #ca: Credentials["ca"];
  readonly #token: Credentials["token"];
  readonly #hasShards: (owner: string) => Promise<boolean>;
  readonly #pools = new Map<string, MergerPool>();
  readonly #selectBatchers = new Map<string, Batcher<ShardCall, Uint8Array | undefined>>();
  /** The polls of restoring shards that are in flight, by owner and shard. */
  readonly #restorePolls = new Map<string, Promise<boolean>>();
  #isClosed = false;

  constructor({ token, ca }: Credentials, hasShards: (owner: string) => Promise<boolean>) {
    this.#ca = ca;
    this.#token = token;
    this.#hasShards = hasShards;
  }

  send(owner: string, call: ShardCall): Promise<Uint8Array> {
    return this.#call(owner, call, () => this.#post(owner, call));
  }

  /** Resolves once the answer has begun. The caller must iterate it. */
  stream(owner: string, call: ShardCall, signal: AbortSignal): Promise<AsyncIterable<Uint8Array>> {
    const request = { method: "POST", path: pathOf(call), headers: this.#headers, body: call.body };
    return this.#call<AsyncIterable<Uint8Array>>(owner, call, async () => {
      const { status, body } = await this.#poolOf(owner).stream(call.lane, request, signal);
      return status < 300 ? body : problemOf(status, await body.text().catch(() => ""));
    });
  }

  async #call<Body extends object>(
    owner: string,
    call: ShardCall,
    post: () => Promise<Body | Problem>,
  ): Promise<Body> {
    try {
      let reply = await post();
      if (isRestoring(reply)) {
        call.onSlow?.();
        if (await this.#awaitRestore(owner, call.shard)) reply = await post();
      }
      if (!isProblem(reply)) return reply;
      throw errorOf(reply, call);
    } catch (cause) {
      if (!(cause instanceof NoResponse)) throw cause;
      if (!call.atMostOnce || !cause.wasSent) throw new SketchdError("unavailable", cause.message, { cause });
      throw new SketchdError(
        "uncertain",
        `the write may or may not have happened: ${owner}: ${cause.message}`,
      );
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

  /** Closes the idle pools of all other mergers. */
  keepOnly(owners: ReadonlySet<string>): void {
    for (const [owner, pool] of this.#pools) {
      if (owners.has(owner) || !pool.isIdle) continue;
      this.#pools.delete(owner);
      void pool.close();
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all(Array.from(this.#pools.values(), (pool) => pool.close()));
  }

  async #selectMany(owner: string, calls: readonly ShardCall[]): Promise<Uint8Array[]> {
    if (calls.length === 1) return [];
    const shards = calls.map(({ shard }) => shard);
    const body = pb.Selections.encode({ shards, selections: calls.map(({ body }) => body) }).finish();
    const onDequeued = (queuedMs: number): void => calls.forEach((call) => call.onDequeued?.(queuedMs));
    const onSlow = (): void => calls.forEach((call) => call.onSlow?.());
    const response = await this.send(owner, { ...calls[0]!, method: "selectMany", body, onDequeued, onSlow });
    return pb.ShardResults.decode(response).results;
  }

  /** Resolves whether the restore has ended in time, in any way. All calls that wait for a shard share its polls. */
  async #awaitRestore(owner: string, shard: number): Promise<boolean> {
    const name = `${owner} ${shard}`;
    const poll = (): Promise<boolean> =>
      sleep(RESTORE_POLL_MS)
        .then(() => this.#post(owner, { shard, method: "status", lane: "status", body: NO_BODY }))
        .then(isRestoring, () => false)
        .finally(() => this.#restorePolls.delete(name));
    for (const deadline = performance.now() + RESTORE_WAIT_MS; performance.now() < deadline;) {
      if (!this.#restorePolls.has(name)) this.#restorePolls.set(name, poll());
      if (!(await this.#restorePolls.get(name))) return true;
    }
    return false;
  }

  async #post(owner: string, call: ShardCall): Promise<Uint8Array | Problem> {
    const { lane, body, onDequeued, onSlow: onSilent } = call;
    const request = {
      method: "POST",
      path: pathOf(call),
      headers: this.#headers,
      body,
      onDequeued,
      onSilent,
    };
    const response = await this.#poolOf(owner).send(lane, request);
    return response.status < 300 ? response.body : problemOf(response.status, response.body.toString());
  }

  get #headers(): Record<string, string> {
    const token = this.#token?.();
    return { "content-type": PROTOBUF_TYPE, ...(token && { authorization: `Bearer ${token}` }) };
  }

  #poolOf(owner: string): MergerPool {
    if (this.#isClosed) throw new NoResponse("this process is stopping", false);
    let pool = this.#pools.get(owner);
    if (!pool || pool.isClosed) {
      pool = new MergerPool(owner, { ca: this.#ca, hasShards: () => this.#hasShards(owner) });
      this.#pools.set(owner, pool);
    }
    return pool;
  }
}

/** Even an owner may have to answer a read from its standby, while it is taking the shard over. */
function pathOf({ shard, method, onSlow }: ShardCall): string {
  return `${SHARDS_PATH}/${shard}/${method}${onSlow ? "?standby=1" : ""}`;
}

function problemOf(status: number, body: string): Problem {
  try {
    return { ...(JSON.parse(body) as object), status };
  } catch {
    return { status };
  }
}

function isProblem(reply: object): reply is Problem {
  return "status" in reply;
}

function isRestoring(reply: object): boolean {
  return isProblem(reply) && reply.code === "restoring";
}

function errorOf({ status, code, detail = `HTTP status ${status}` }: Problem, { method }: ShardCall): Error {
  if (status === 401 || status === 403)
    return new SketchdError(
      "unavailable",
      "the merger refuses this process; its auth.clusterToken must list this process's first one",
    );
  // A merger says so of a dropped sketch. A 404 comes from a process that is no merger, and is retried.
  if (status === 410 && code === "not_found") return new SketchdError(code, detail);
  // An internal error, or a proxy's error page, doesn't say whether the commands ran.
  if (method === "execute" && (code === undefined || code === "internal"))
    return new NoResponse(detail, true);
  return new SketchdError(RELAYED_CODES.find((each) => each === code) ?? "unavailable", detail);
}
