import { ignoreUnavailable, Semaphore, sleep, withTimeout } from "@sketchd/async";
import { messageOf } from "@sketchd/core";
import { buildConnector, type Dispatcher, Pool } from "undici";

/** The most connections to one merger, by the kind of call. Each lane has its own queue, so none holds up another. */
const LANES = {
  /** Short scans with small results, and reads of Redis keys. */
  brief: 16,
  /** Short scans for rows or exact sets, whose size is known only once they are read. */
  rows: 16,
  long: 8,
  /** Writes are batched by shard, and mostly wait for Kafka. */
  write: 32,
  status: 4,
  /** A backup holds its connection for as long as it reads a shard. */
  dump: 8,
  probe: 1,
} as const;

export type Lane = keyof typeof LANES;

/** How long a merger, or Kafka, may take over a request that involves no real work. */
export const QUICK_REPLY_MS = 1000;
/** A merger counts as silent after two intervals and one wait for a probe at most, which leaves a standby half a second. */
const WATCH_INTERVAL_MS = 150;
const SILENT_PROBE_MS = 200;
/** Longer than a group session. A merger that hangs has lost its shards by then, so one that has them is out of reach. */
const PROBE_TIMEOUT_MS = 15_000;
const CALL_TIMEOUT_MS = 300_000;

export interface MergerRequest extends Pick<
  Dispatcher.DispatchOptions,
  "method" | "path" | "headers" | "body"
> {
  /** Called with the time that the request has waited for its lane. */
  readonly onDequeued?: (queuedMs: number) => void;
  /** Called once if the merger is silent, or falls silent, while the request is pending. The request goes on. */
  readonly onSilent?: () => void;
}

export interface MergerResponse {
  readonly status: number;
  readonly body: Buffer;
}

export interface MergerStream {
  readonly status: number;
  /** Read it to its end, or destroy it. */
  readonly body: Dispatcher.ResponseData["body"];
}

/** A request that got no response. Unless it `wasSent`, the merger can't have received any of it. */
export class NoResponse extends Error {
  readonly wasSent: boolean;

  constructor(cause: unknown, wasSent: boolean) {
    super(messageOf(cause), { cause });
    this.wasSent = wasSent;
  }
}

interface PoolOptions {
  readonly ca: (() => string | undefined) | undefined;
  /** Looks up whether the merger still owns or follows a shard. */
  readonly hasShards: () => Promise<boolean>;
}

/**
 * A bounded pool of connections to one merger. No timeout can tell a long scan or a long queue from a hung merger, so
 * requests wait for as long as the merger answers anything. Once it doesn't, the pool closes, and fails them all.
 */
export class MergerPool {
  readonly #url: string;
  readonly #options: PoolOptions;
  readonly #lanes = new Map<Lane, { permits: Semaphore; connections: Pool }>();
  #pending = 0;
  #responses = 0;
  #isWatching = false;
  /** Set while the merger answers nothing, not even a probe. */
  #isSilent = false;
  readonly #silenceListeners = new Set<() => void>();
  #failure: Error | undefined;

  constructor(url: string, options: PoolOptions) {
    this.#url = url;
    this.#options = options;
  }

  get isClosed(): boolean {
    return this.#failure !== undefined;
  }

  get isIdle(): boolean {
    return this.#pending === 0;
  }

  /** Rejects with `NoResponse`. */
  async send(lane: Lane, { onSilent, ...request }: MergerRequest): Promise<MergerResponse> {
    this.#pending++;
    if (this.#isSilent) onSilent?.();
    else if (onSilent) this.#silenceListeners.add(onSilent);
    if (!this.#isWatching) void this.#watch();
    try {
      return await this.#enqueue(lane, request);
    } catch (error) {
      throw error instanceof NoResponse ? error : new NoResponse(error, false);
    } finally {
      this.#pending--;
      if (onSilent) this.#silenceListeners.delete(onSilent);
    }
  }

  /** Like `send`, for a response that is read as it arrives. The merger is watched until the body has closed. */
  async stream(lane: Lane, request: MergerRequest, signal: AbortSignal): Promise<MergerStream> {
    this.#pending++;
    if (!this.#isWatching) void this.#watch();
    try {
      const { statusCode, body } = await this.#laneOf(lane).connections.request({ ...request, signal });
      body.once("close", () => this.#pending--);
      return { status: statusCode, body };
    } catch (error) {
      this.#pending--;
      throw new NoResponse(error, true);
    }
  }

  async close(reason = new Error("the connections to the merger were closed")): Promise<void> {
    this.#failure ??= reason;
    await Promise.all(Array.from(this.#lanes.values(), ({ connections }) => connections.destroy(reason)));
  }

  #laneOf(name: Lane): { permits: Semaphore; connections: Pool } {
    const lane = this.#lanes.get(name) ?? {
      permits: new Semaphore(LANES[name]),
      connections: this.#connect(name),
    };
    this.#lanes.set(name, lane);
    return lane;
  }

  #enqueue(name: Lane, { onDequeued, ...request }: MergerRequest): Promise<MergerResponse> {
    const lane = this.#laneOf(name);
    const queuedAt = performance.now();
    return lane.permits.runExclusive(async () => {
      if (this.#failure) throw this.#failure;
      onDequeued?.(performance.now() - queuedAt);
      const response = await exchange(lane.connections, request);
      this.#responses++;
      this.#isSilent = false;
      return response;
    });
  }

  #connect(lane: Lane): Pool {
    return new Pool(new URL(this.#url).origin, {
      connections: LANES[lane],
      connect: (target, done) =>
        buildConnector({ ca: this.#options.ca?.(), timeout: PROBE_TIMEOUT_MS })(target, done),
      headersTimeout: CALL_TIMEOUT_MS,
      bodyTimeout: CALL_TIMEOUT_MS,
    });
  }

  /** Probes the merger whenever it has been silent for an interval while requests are pending. */
  async #watch(): Promise<void> {
    this.#isWatching = true;
    while (!this.isIdle && !this.isClosed) {
      const before = this.#responses;
      const isSilent = (): boolean => this.#responses === before && !this.isIdle;
      await sleep(WATCH_INTERVAL_MS);
      if (isSilent() && !(await this.#answersProbe(isSilent)) && isSilent())
        await this.close(new Error("the merger has stopped answering"));
    }
    this.#isWatching = false;
  }

  /** A probe can wait behind thousands of clients' connections, so a member, which is sending heartbeats, gets longer. */
  async #answersProbe(isSilent: () => boolean): Promise<boolean> {
    const probe = this.#enqueue("probe", { method: "GET", path: "/healthz" }).then(
      () => true,
      () => false,
    );
    for (let waitedMs = 0; waitedMs < PROBE_TIMEOUT_MS;) {
      const waitMs = waitedMs === 0 ? SILENT_PROBE_MS : QUICK_REPLY_MS;
      const isAnswered = await withTimeout(waitMs, "the merger", probe).catch(ignoreUnavailable);
      if (isAnswered !== undefined) return isAnswered;
      if (isSilent()) this.#announceSilence();
      waitedMs += waitMs;
      if (waitedMs > QUICK_REPLY_MS && !(await this.#options.hasShards())) break;
    }
    return false;
  }

  #announceSilence(): void {
    this.#isSilent = true;
    const listeners = [...this.#silenceListeners];
    this.#silenceListeners.clear();
    for (const listener of listeners) listener();
  }
}

function exchange(connections: Pool, request: Dispatcher.DispatchOptions): Promise<MergerResponse> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let [status, wasSent] = [0, false];
    connections.dispatch(request, {
      // undici calls this once it has a connection, just before it writes the request.
      onRequestStart: () => void (wasSent = true),
      onResponseStart: (_controller, statusCode) => void (status = statusCode),
      onResponseData: (_controller, chunk) => void chunks.push(chunk),
      onResponseEnd: () => resolve({ status, body: Buffer.concat(chunks) }),
      onResponseError: (_controller, error) => reject(new NoResponse(error, wasSent)),
    });
  });
}
