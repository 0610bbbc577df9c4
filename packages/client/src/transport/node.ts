// Node's `fetch` takes longer to load than the rest of a short command, and more CPU time for each request.
import type { IncomingMessage } from "node:http";
import type { Incoming, Transport } from "./transport.ts";

const CONNECT_TIMEOUT_MS = 10_000;
const SILENCE_TIMEOUT_MS = 300_000;
const SMALL_CHARS_MAX = 16_384;

const timedOut = (): Error => Object.assign(new Error("timed out"), { code: "ETIMEDOUT" });

export const transport: Transport = (url, request) => {
  // Only the protocol in use is loaded. An `import` of either would also load `fetch`'s library.
  const http = process.getBuiltinModule(
    url.startsWith("https:") ? "node:https" : "node:http",
  ) as typeof import("node:http");
  const { method, headers, body, signal } = request;
  return new Promise((resolve, reject) => {
    const outgoing = http.request(url, { method, headers, signal, timeout: CONNECT_TIMEOUT_MS });
    let hasResponse = false;
    // This timeout replaces the other once the socket is connected.
    outgoing.setTimeout(SILENCE_TIMEOUT_MS, () => hasResponse || outgoing.destroy(timedOut()));
    outgoing.on("error", (error: NodeJS.ErrnoException) => {
      if (hasResponse) return;
      // The server may close an idle connection just as it is used again. Only a deletion is not idempotent.
      const wasIdle = outgoing.reusedSocket && (error.code === "ECONNRESET" || error.code === "EPIPE");
      if (wasIdle && method !== "DELETE") resolve(transport(url, request));
      else reject(error);
    });
    outgoing.on("response", (response) => {
      hasResponse = true;
      // With unread bytes, the silence is this process's own, as when a backup goes to a slow pipe.
      response.on("timeout", () => response.readableLength === 0 && response.destroy(timedOut()));
      resolve(incoming(response));
    });
    // Node would measure a string, copy it behind the headers and then encode it.
    outgoing.end(typeof body === "string" && body.length > SMALL_CHARS_MAX ? Buffer.from(body) : body);
  });
};

function incoming(response: IncomingMessage): Incoming {
  return {
    status: response.statusCode ?? 0,
    header: (name) => response.headers[name]?.toString(),
    chunks: () => response,
    cancel: () => void response.destroy(),
    text: () =>
      new Promise((resolve, reject) => {
        let text = "";
        if (response.destroyed) return reject(response.errored ?? new Error("aborted"));
        response.setEncoding("utf8").on("data", (part: string) => (text += part));
        response.on("error", reject).on("end", () => resolve(text));
      }),
  };
}
