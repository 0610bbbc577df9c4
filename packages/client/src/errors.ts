import type { PostAnswer } from "./answers.ts";

export type ErrorCode =
  // The server's. The client also refuses bad arguments as `bad_request`.
  | "bad_request"
  | "bad_sketch"
  | "unauthorized"
  | "forbidden"
  | "not_found"
  | "incomplete"
  | "too_large"
  | "unsupported_media_type"
  | "catching_up"
  | "stale"
  | "unavailable"
  // The client's own.
  | "aborted"
  | "unreachable"
  | "cut_off"
  | "bad_answer"
  // A later server may have more.
  | (string & {});

/** The parts of a post that were acknowledged before it failed. */
export interface Stored extends PostAnswer {
  /** How many of the given events those parts held, counted from the first. */
  events: number;
}

export class SketchdError extends Error {
  override readonly name: string = "SketchdError";
  /** Stable, for programs. The message is for people. */
  readonly code: ErrorCode;
  /** The HTTP status, if the error is the server's or a proxy's answer. */
  readonly status: number | undefined;
  /** Set by `post`. Some of the later events may have been added too, and posting them again changes no count. */
  declare stored?: Stored;

  constructor(code: ErrorCode, message: string, options: { status?: number; cause?: unknown } = {}) {
    super(message, options);
    this.code = code;
    this.status = options.status;
  }
}

export function badRequest(problem: string): SketchdError {
  return new SketchdError("bad_request", problem);
}

export function isTooLarge(error: unknown): boolean {
  return error instanceof SketchdError && error.status === 413;
}
