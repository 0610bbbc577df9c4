// Sends requests to one server, repeats them after a 503, and turns every failure into a SketchdError.
import { transport } from "#transport";
import { badRequest, SketchdError } from "./errors.ts";
import type { CallOptions, ConnectOptions } from "./options.ts";
import { overFetch } from "./transport/fetch.ts";
import type { Incoming, Transport } from "./transport/transport.ts";

const RETRY_FOR_MS = 30_000;
/** For a 503 with no `Retry-After`, as a proxy may give. */
const PAUSE_MS = 1000;
const PAUSE_MS_MIN = 50;
/** A longer timer would fire at once. */
const PAUSE_MS_MAX = 2 ** 30;
/** Clients that were refused together should not come back together. */
const JITTER = 0.25;
/** Hiding a shorter token would garble the words of a message. */
const HIDDEN_CHARS_MIN = 8;

export interface Call extends CallOptions {
  /** With its query string. */
  readonly path: string;
  /** Defaults to POST if there is a body, and otherwise to GET. */
  readonly method?: "DELETE";
  readonly body?: { readonly type: string; readonly content: string | Uint8Array };
  /** The media type that the answer must have. */
  readonly accept?: string;
}

export class Connection {
  readonly #base: string;
  /** What messages show of the URL, whose other parts may hold a secret. */
  readonly #origin: string;
  readonly #token: string | undefined;
  readonly #retryForMs: number;
  readonly #transport: Transport;

  constructor({ url, token, retryForMs = RETRY_FOR_MS, fetch }: ConnectOptions) {
    if (!/^https?:\/\//i.test(String(url)) || !URL.canParse(String(url)))
      throw badRequest("url must be such as http://127.0.0.1:7480");
    if (token && /[^\t\x20-\x7e\x80-\xff]/.test(token))
      throw badRequest("the token has a line end, or another character that HTTP can't send; remove it");
    if (!(retryForMs >= 0)) throw badRequest(`retryForMs must be 0 or more, not ${retryForMs}`);
    const { href, origin } = new URL(url);
    this.#base = href.replace(/\/?([?#].*)?$/, "");
    this.#origin = origin;
    this.#token = token;
    this.#retryForMs = retryForMs;
    this.#transport = fetch ? overFetch(fetch) : transport;
  }

  /** `field` is one that sketchd's answer always has, so that another server's 200 is not taken for a success. */
  async json<Answer extends object>(call: Call, field: keyof Answer): Promise<Answer> {
    const response = await this.open(call);
    const text = await response.text().catch((cause: unknown) => this.#failMidway(call, cause));
    const answer = parseObject(text);
    if (!(field in answer)) throw this.#notSketchd(response.status);
    return answer as Answer;
  }

  async *chunks(call: Call, opened?: Incoming): AsyncGenerator<Uint8Array, void> {
    const response = opened ?? (await this.open(call));
    try {
      yield* response.chunks();
    } catch (cause) {
      this.#failMidway(call, cause);
    }
  }

  /** Resolves as soon as a successful response begins. */
  async open(call: Call): Promise<Incoming> {
    const { path, body, accept, signal, method = body ? "POST" : "GET" } = call;
    const headers: Record<string, string> = {};
    if (body) headers["content-type"] = body.type;
    if (accept) headers.accept = accept;
    if (this.#token) headers.authorization = `Bearer ${this.#token}`;
    const request = { method, headers, body: body?.content, signal };

    let [refusal, giveUpAt]: [SketchdError?, number?] = [];
    for (;;) {
      requireLive(signal, refusal);
      const response = await this.#transport(this.#base + path, request).catch((cause: unknown) => {
        requireLive(signal, refusal);
        throw unreachable(this.#origin, cause);
      });
      const { status } = response;
      const hasType = !accept || response.header("content-type")?.startsWith(accept);
      if (status >= 200 && status < 300 && hasType) return response;

      refusal = await this.#refusalIn(response);
      if (status !== 503) throw refusal;
      giveUpAt ??= Date.now() + this.#retryForMs;
      const [pauseMs, leftMs] = [pauseAfter(response.header("retry-after")), giveUpAt - Date.now()];
      if (pauseMs > leftMs) throw refusal;
      await sleep(Math.min(pauseMs * (1 + JITTER * Math.random()), leftMs), signal);
    }
  }

  async #refusalIn(response: Incoming): Promise<SketchdError> {
    const { status } = response;
    const { code, detail } = parseObject(await response.text().catch(() => ""));
    if (typeof code !== "string" || typeof detail !== "string") return this.#notSketchd(status);
    // A gateway may repeat the request's headers.
    const token = this.#token ?? "";
    const message = token.length < HIDDEN_CHARS_MIN ? detail : detail.replaceAll(token, "[token]");
    return new SketchdError(code, message, { status });
  }

  #notSketchd(status: number): SketchdError {
    const problem = `${this.#origin} did not answer as sketchd does (HTTP status ${status})`;
    return new SketchdError("bad_answer", problem, { status });
  }

  #failMidway({ signal }: Call, cause: unknown): never {
    requireLive(signal);
    const problem = `the answer of ${this.#origin} was cut off (${messageOf(cause)})`;
    throw new SketchdError("cut_off", `${problem}; try again`, { cause });
  }
}

function parseObject(text: string): Record<string, unknown> {
  try {
    return Object(JSON.parse(text)) as Record<string, unknown>;
  } catch {
    return {};
  }
}

function messageOf(error: unknown): string {
  return String((error as Partial<Error> | undefined)?.message ?? error);
}

function requireLive(signal: AbortSignal | undefined, refusal?: SketchdError): void {
  if (!signal?.aborted) return;
  const cause: unknown = signal.reason;
  const before = refusal ? `; the last answer was: ${refusal.message}` : "";
  throw new SketchdError("aborted", `the call was aborted (${messageOf(cause)})${before}`, { cause });
}

function unreachable(origin: string, cause: unknown): SketchdError {
  // Node's `fetch` wraps the system's error, and a browser's tells nothing of it.
  const system = ((cause as Partial<Error> | undefined)?.cause ?? cause) as { code?: unknown } | undefined;
  const code = typeof system?.code === "string" ? system.code : messageOf(system);
  if (/CERT|UNABLE_TO_VERIFY/.test(code)) {
    const fix = /ALTNAME|EXPIRED|NOT_YET/.test(code) ? "" : "; name its CA's file in NODE_EXTRA_CA_CERTS";
    const problem = `the certificate of ${origin} is not trusted (${messageOf(system)})`;
    return new SketchdError("unreachable", problem + fix, { cause });
  }
  let fix = "start it, or check the url";
  if (code === "EPROTO") fix = "TLS failed, so if the port has none, use http://";
  if (code === "ECONNRESET" || code === "EPIPE")
    fix = `it closed the connection${origin.startsWith("http:") ? ", so if the port has TLS, use https://" : ""}`;
  return new SketchdError("unreachable", `cannot reach sketchd at ${origin} (${code}); ${fix}`, { cause });
}

/** `Retry-After` is a number of seconds, or a date. */
function pauseAfter(retryAfter = ""): number {
  const ms = /^\d+$/.test(retryAfter) ? 1000 * Number(retryAfter) : Date.parse(retryAfter) - Date.now();
  return Number.isNaN(ms) ? PAUSE_MS : Math.min(Math.max(ms, PAUSE_MS_MIN), PAUSE_MS_MAX);
}

/** Ends early if the signal aborts. */
function sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(wake, signal?.aborted ? 0 : ms);
    signal?.addEventListener("abort", wake);
    function wake(): void {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    }
  });
}
