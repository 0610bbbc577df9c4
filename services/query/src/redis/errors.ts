import { SketchdError } from "@sketchd/core";

/** An error reply. Its message starts with Redis's error prefix, such as ERR. */
export class RedisError extends Error {}

/** The rest of the stream can't be parsed after this error, so the connection is closed. */
export class ProtocolError extends RedisError {
  constructor(problem: string) {
    super(`ERR Protocol error: ${problem}`);
  }
}

/** HTTP is rejected, since a web page can make its visitor's browser post commands to a port on loopback. */
export class HttpRequestError extends Error {}

export function wrongType(): RedisError {
  return new RedisError("WRONGTYPE Operation against a key holding the wrong kind of value");
}

export function wrongArity(command: string): RedisError {
  return new RedisError(`ERR wrong number of arguments for '${command}' command`);
}

export function syntaxError(): RedisError {
  return new RedisError("ERR syntax error");
}

/** The reply to a command that failed. Undefined if the error is a bug. */
export function replyFor(error: unknown, writes: boolean): RedisError | undefined {
  if (error instanceof RedisError) return error;
  if (!(error instanceof SketchdError)) return undefined;
  switch (error.code) {
    case "uncertain":
      // A read fails with this code too, if it was batched with writes.
      return new RedisError(
        writes ? `UNCERTAIN ${error.message}` : "TRYAGAIN the key's shard did not answer",
      );
    // The prefix is not LOADING, since that makes some clients send a whole pipeline again.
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
