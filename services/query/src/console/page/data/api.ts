// The page's only way out: GET requests to the public API.
import type { SketchesAnswer } from "../../../answers.ts";
import { currentToken, demandToken } from "./token.ts";

export type {
  ContainsAnswer,
  CountAnswer,
  Freshness,
  ShownGap,
  SketchesAnswer,
  StatusAnswer,
} from "../../../answers.ts";
export type Sketch = SketchesAnswer["sketches"][number];
export type Parameter = readonly [name: string, value: string];

/** With the server's time, since the browser's clock may be wrong by more than any lag worth showing. */
export type Dated<Answer> = Answer & { readonly answeredAt: number };

const PATIENCE_MS = 20_000;

export class Problem extends Error {
  readonly code: string;

  constructor(code: string, detail: string) {
    super(detail);
    this.code = code;
  }
}

/** The page shows what there is, so whoever calls this must also show whether the answer is complete. */
export function ask<Answer>(
  { name }: Sketch,
  question: Sketch["questions"][number],
  parameters: readonly Parameter[],
  signal: AbortSignal,
): Promise<Dated<Answer>> {
  return get(
    `sketches/${encodeURIComponent(name)}/${question}`,
    [...parameters, ["partial", "true"]],
    signal,
  );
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
  const timeout = AbortSignal.timeout(PATIENCE_MS);
  // Relative, so that the page also works under a proxy's prefix.
  const response = await fetch(`v1/${path}${queryOf(parameters)}`, {
    headers: token ? { authorization: `Bearer ${token}` } : {},
    cache: "no-store",
    signal: AbortSignal.any([signal, timeout]),
  }).catch(() => {
    const detail = timeout.aborted
      ? `no answer came in ${PATIENCE_MS / 1000} seconds`
      : "the connection failed";
    throw new Problem("unreachable", detail);
  });
  if (response.status === 401 && token === currentToken()) demandToken();

  // A proxy's error page is no JSON.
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
