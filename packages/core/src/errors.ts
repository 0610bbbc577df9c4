export type ErrorCode =
  // The caller must change something.
  | "bad_config"
  | "bad_request"
  | "bad_sketch"
  | "incomplete"
  | "not_found"
  | "too_large"
  // The same call may work later.
  | "catching_up"
  | "stale"
  | "unavailable"
  // A write that is not idempotent may or may not have happened.
  | "uncertain"
  // Stored bytes come from a newer release, or are damaged.
  | "unreadable";

/** A failure that one line explains to a user. Anything else thrown is a bug, and keeps its stack. */
export class SketchdError extends Error {
  override readonly name = "SketchdError";
  readonly code: ErrorCode;
  /** Whether repeating the same call in a moment is safe and may succeed. By default only `unavailable` is. */
  readonly canRetry: boolean;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions & { canRetry?: boolean }) {
    super(message, options);
    this.code = code;
    this.canRetry = options?.canRetry ?? code === "unavailable";
  }
}

export function hasCode(error: unknown, code: ErrorCode): error is SketchdError {
  return error instanceof SketchdError && error.code === code;
}

export function canRetry(error: unknown): error is SketchdError {
  return error instanceof SketchdError && error.canRetry;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
