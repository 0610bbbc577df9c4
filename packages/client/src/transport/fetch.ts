import type { ConnectOptions } from "../options.ts";
import type { Transport } from "./transport.ts";

export function overFetch(fetch: NonNullable<ConnectOptions["fetch"]>): Transport {
  return async (url, request) => {
    const response = await fetch(url, { ...request, cache: "no-store", redirect: "manual" } as RequestInit);
    return {
      status: response.status,
      header: (name) => response.headers.get(name) ?? undefined,
      text: () => response.text(),
      chunks: () => chunksOf(response.body),
      cancel: () => void response.body?.cancel().catch(() => undefined),
    };
  };
}

/** Safari's streams are not async iterables. */
async function* chunksOf(body: ReadableStream<Uint8Array> | null): AsyncGenerator<Uint8Array> {
  if (!body) return;
  const reader = body.getReader();
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
  } finally {
    // Cancelling a stream that has failed repeats its error.
    await reader.cancel().catch(() => undefined);
  }
}
