import { SketchdError } from "@sketchd/core";

/** An error reply. Its message starts with Redis's word for the kind, such as ERR. */
export class RedisError extends Error {}

/** After this the stream can't be followed, so the connection ends. */
export class ProtocolError extends RedisError {
  constructor(problem: string) {
    super(`ERR Protocol error: ${problem}`);
  }
}

/** A web page can make its visitor's browser post commands to a port on loopback. */
export class HttpRequestError extends Error {}

export function wrongType(): RedisError {
  return new RedisError("WRONGTYPE Operation against a key holding the wrong kind of value");
}

export function outOfMemory(): RedisError {
  return new RedisError("OOM command not allowed when large filters fill their memory budget; delete some");
}

export function wrongArity(command: string): RedisError {
  return new RedisError(`ERR wrong number of arguments for '${command}' command`);
}

export function syntaxError(): RedisError {
  return new RedisError("ERR syntax error");
}

/** What to tell the client of a command's failure. Nothing for a bug. */
export function replyFor(error: unknown, writes: boolean): RedisError | undefined {
  if (error instanceof RedisError) return error;
  if (!(error instanceof SketchdError)) return undefined;
  switch (error.code) {
    case "uncertain":
      // A read shares the fate of the writes that it was sent with.
      return new RedisError(
        writes ? `UNCERTAIN ${error.message}` : "TRYAGAIN the key's shard did not answer",
      );
    // Not LOADING, on which some clients send a whole pipeline again.
    case "unavailable":
    case "catching_up":
    case "stale":
      return new RedisError(`TRYAGAIN ${error.message}`);
    default:
      return new RedisError(`ERR ${error.message}`);
  }
}

export function noAuth(): RedisError {
  return new RedisError("NOAUTH Authentication required.");
}
