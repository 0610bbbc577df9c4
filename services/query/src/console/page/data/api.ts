// All of the page's network access: GET requests to the public API.
import type { SketchesAnswer } from "../../../answers.ts";
import { currentToken, demandToken } from "./token.ts";

export type * from "../../../answers.ts";
export type Sketch = SketchesAnswer["sketches"][number];
export type Parameter = readonly [name: string, value: string];

/** An answer with the server's time, since the browser's clock may be off by more than any lag worth showing. */
export type Dated<Answer> = Answer & { readonly answeredAt: number };

const TIMEOUT_MS = 20_000;

export class Problem extends Error {
  readonly code: string;

  constructor(code: string, detail: string) {
    super(detail);
    this.code = code;
  }
}

/** Asks with `partial=true`, so the caller must also show whether the answer is complete. */
export function ask<Answer>(
  { name }: Sketch,
  question: Sketch["questions"][number],
  parameters: readonly Parameter[],
  signal: AbortSignal,
): Promise<Dated<Answer>> {
  const path = `sketches/${encodeURIComponent(name)}/${question}`;
  return get(path, [...parameters, ["partial", "true"]], signal);
}

export function queryOf(parameters: readonly Parameter[]): string {
  const query = new URLSearchParams(parameters.map((each) => [...each])).toString();
  return query && `?${query}`;
}

export async function get<Answer>(
  path: string,
  parameters: readonly Parameter[],
  signal: AbortSignal,
): Promise<Dated<Answer>> {
  const token = currentToken();
  const timeout = AbortSignal.timeout(TIMEOUT_MS);
  // The URL is relative, so that the page also works under a proxy's path prefix.
  const response = await fetch(`v1/${path}${queryOf(parameters)}`, {
    headers: token ? { authorization: `Bearer ${token}` } : {},
    cache: "no-store",
    signal: AbortSignal.any([signal, timeout]),
  }).catch(() => {
    const detail = timeout.aborted
      ? `no answer came in ${TIMEOUT_MS / 1000} seconds`
      : "the connection failed";
    throw new Problem("unreachable", detail);
  });
  if (response.status === 401 && token === currentToken()) demandToken();

  // The body may not be JSON, as with a proxy's error page.
  const body: unknown = await response.json().catch(() => undefined);
  if (response.ok && body) {
    return { ...(body as Answer), answeredAt: Date.parse(response.headers.get("date") ?? "") || Date.now() };
  }
  const { code, detail } = (body ?? {}) as { code?: string; detail?: string };
  throw new Problem(
    code ?? "unreachable",
    detail ?? `the reply (HTTP ${response.status}) was cut or is not sketchd's`,
  );
}
