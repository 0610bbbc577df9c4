// Every HTTP error is an RFC 9457 problem document with a stable `code`.
import { STATUS_CODES } from "node:http";
import { type ErrorCode, type Logger, messageOf, SketchdError } from "@sketchd/core";
import type { FastifyReply } from "fastify";

const STATUS_OF: Record<ErrorCode, number> = {
  bad_request: 400,
  bad_sketch: 400,
  not_found: 404,
  incomplete: 409,
  too_large: 413,
  bad_config: 500,
  unreadable: 500,
  catching_up: 503,
  stale: 503,
  unavailable: 503,
  uncertain: 503,
};

/** Codes for the errors that Fastify raises itself. */
const CODE_OF: Record<number, string> = { 404: "not_found", 413: "too_large", 415: "unsupported_media_type" };

export function sendProblem(reply: FastifyReply, status: number, code: string, detail: string): FastifyReply {
  if (status === 503) reply.header("retry-after", "1");
  const problem = { type: "about:blank", title: STATUS_CODES[status], status, code, detail };
  return reply.code(status).type("application/problem+json").send(JSON.stringify(problem));
}

export function sendError(reply: FastifyReply, error: unknown, log: Logger): FastifyReply {
  if (error instanceof SketchdError)
    return sendProblem(reply, STATUS_OF[error.code], error.code, error.message);
  const status = error instanceof Error && "statusCode" in error ? Number(error.statusCode) : 500;
  if (status < 500) return sendProblem(reply, status, CODE_OF[status] ?? "bad_request", messageOf(error));
  log.error({ err: error, route: reply.request.routeOptions.url }, "request failed");
  return sendProblem(reply, 500, "internal", "sketchd failed; its log has the cause");
}
