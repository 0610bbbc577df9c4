// The page's questions, which it asks through the client. All use `partial`, so panels must show what is incomplete.
import {
  type Client,
  connect,
  type ContainsAnswer,
  type CountAnswer,
  type CountOptions,
  SketchdError,
  type SketchesAnswer,
  type StatusAnswer,
} from "@sketchd/client";
import { currentToken, demandToken } from "./token.ts";

export type * from "../../../answers.ts";
export type Sketch = SketchesAnswer["sketches"][number];
export type Where = Readonly<Record<string, readonly (string | null)[]>>;

export interface Question {
  readonly from?: string;
  readonly to?: string;
  readonly where: Where;
}

export type CountQuestion = Question & Pick<CountOptions, "by" | "top" | "step" | "tz">;

/** An answer with the server's time, since the browser's clock may be off by more than any lag worth showing. */
export type Dated<Answer> = Answer & { readonly answeredAt: number };

const TIMEOUT_MS = 20_000;

/** The page's own folder, so that it also works under a proxy's path prefix. */
export function serverUrl(): string {
  return new URL(".", location.origin + location.pathname).href;
}

/** Rewords the client's errors for someone who has a page open, and can't change its URL or its options. */
function reworded(error: SketchdError): SketchdError {
  const { code, status } = error;
  if (status === 403 && code !== "forbidden")
    return new SketchdError("forbidden", "a proxy in front of sketchd answered with HTTP status 403");
  if (code === "bad_answer" || code === "cut_off")
    return new SketchdError("unreachable", error.message.replace("; try again", ""));
  return code === "unreachable" ? new SketchdError(code, "the connection failed") : error;
}

/** Also gives the response's headers, which the client keeps to itself. */
async function call<Answer>(use: (client: Client) => Promise<Answer>): Promise<[Answer, Headers]> {
  const token = currentToken();
  let headers = new Headers();
  async function watchedFetch(url: string, init: RequestInit): Promise<Response> {
    const response = await fetch(url, init);
    ({ headers } = response);
    return response;
  }
  try {
    // The page polls, and shows a 503 meanwhile, so the client need not retry.
    const answer = await use(connect({ url: serverUrl(), token, retryForMs: 0, fetch: watchedFetch }));
    return [answer, headers];
  } catch (error) {
    if (!(error instanceof SketchdError)) throw error;
    if (error.status === 401 && token === currentToken()) demandToken();
    throw reworded(error);
  }
}

async function ask<Answer>(
  stopped: AbortSignal,
  use: (client: Client, signal: AbortSignal) => Promise<Answer>,
): Promise<Dated<Answer>> {
  const timeout = AbortSignal.timeout(TIMEOUT_MS);
  try {
    const [answer, headers] = await call((client) => use(client, AbortSignal.any([stopped, timeout])));
    return { ...answer, answeredAt: Date.parse(headers.get("date") ?? "") || Date.now() };
  } catch (error) {
    throw timeout.aborted
      ? new SketchdError("unreachable", `no answer came in ${TIMEOUT_MS / 1000} seconds`)
      : error;
  }
}

export function askStatus(stopped: AbortSignal): Promise<Dated<StatusAnswer>> {
  return ask(stopped, (client, signal) => client.status({ signal }));
}

export function askSketches(stopped: AbortSignal): Promise<Dated<SketchesAnswer>> {
  return ask(stopped, (client, signal) => client.sketches({ signal }));
}

export function askCount(
  { name }: Sketch,
  question: CountQuestion,
  stopped: AbortSignal,
): Promise<Dated<CountAnswer>> {
  return ask(stopped, (client, signal) => client.count(name, { ...question, partial: true, signal }));
}

export function askContains(
  sketch: Sketch,
  parts: readonly string[],
  question: Question,
  stopped: AbortSignal,
): Promise<Dated<ContainsAnswer>> {
  const key = sketch.key.length === 1 ? (parts[0] ?? "") : parts;
  return ask(stopped, (client, signal) =>
    client.contains(sketch.name, [key], { ...question, partial: true, signal }),
  );
}

/** Resolves only once the whole stream has arrived. It may be long, so it has no time limit. */
export async function fetchCsv(
  { name }: Sketch,
  question: CountQuestion,
  signal: AbortSignal,
): Promise<{ file: Blob; complete: boolean }> {
  const [file, headers] = await call(async (client) => {
    // A browser may keep blobs on disk, but not arrays.
    const parts: Blob[] = [];
    for await (const chunk of client.rowBytes(name, { ...question, partial: true, format: "csv", signal }))
      parts.push(new Blob([chunk as Uint8Array<ArrayBuffer>]));
    return new Blob(parts, { type: "text/csv" });
  });
  // A proxy may end a failed stream cleanly, so the server also leaves its last line unfinished.
  if ((await file.slice(-1).text()) !== "\n")
    throw new SketchdError("cut_off", "the rows end in the middle of one");
  return { file, complete: headers.get("sketchd-complete") === "true" };
}
