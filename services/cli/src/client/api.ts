// Calls a running server through the client, and words its errors for the command line.
import { type Client, connect, SketchdError as ClientError } from "@sketchd/client";
import { SketchdError } from "@sketchd/core";
import { withFormatFlag } from "./row-output.ts";
import { printable } from "./text.ts";

export const DEFAULT_URL = "http://127.0.0.1:7480";

export interface Server {
  readonly url: string;
  readonly token?: string;
}

/** A 503 is not retried, since a person or a script would rather see its cause at once. */
export async function callApi<Answer>(
  { url, token }: Server,
  call: (sketchd: Client) => Promise<Answer>,
): Promise<Answer> {
  try {
    return await call(connect({ url, token, retryForMs: 0 }));
  } catch (error) {
    throw error instanceof ClientError ? forCommand(error) : error;
  }
}

function forCommand(cause: ClientError): SketchdError {
  const { code, status = 0 } = cause;
  const message = withFormatFlag(printable(cause.message))
    .replace(/^url must/, "--url must")
    .replace(/check the url$/, "give its --url");
  if (status === 401)
    return new SketchdError("bad_request", `${message}; give it in SKETCHD_TOKEN, or with --token`);
  if (status === 413) return new SketchdError("too_large", message);
  if (code === "incomplete" || code === "stale")
    return new SketchdError(code as "incomplete" | "stale", inFlags(message));
  const mayPass = status >= 500 || code === "unreachable" || code === "cut_off";
  return new SketchdError(mayPass ? "unavailable" : "bad_request", message, { cause });
}

/** Rewrites the HTTP parameters and calls that an error suggests as this command's flags and subcommands. */
function inFlags(detail: string): string {
  return detail
    .replaceAll("partial=true", "--partial")
    .replaceAll(" from=", " --from ")
    .replaceAll("maxLag=", "--max-lag ")
    .replaceAll("maxPeerLag=", "--max-peer-lag ")
    .replace(/DELETE \/v1\/sketches\/(\S+)\/gaps/, '"sketchd accept $1"');
}
