import type { FastifySchemaCompiler } from "fastify";
import { z } from "zod";
import { badRequest, quote } from "../errors.ts";
import type { CountQuestion } from "../questions/count.ts";
import { collectWhere, countParameters, countQuestionOf } from "./parameters.ts";

function explain(schema: z.ZodType, issue: z.core.$ZodIssue): string {
  if (issue.code !== "unrecognized_keys" || issue.path.length > 0 || !(schema instanceof z.ZodObject)) {
    return `${z.core.toDotPath(issue.path) || "the body"}: ${issue.message}`;
  }
  const known = Object.keys(schema.shape).join(", ") || "none";
  return `unknown parameter ${quote(issue.keys[0] ?? "")}; this call takes ${known}`;
}

/** Throws a `bad_request` that names the first invalid field. */
function validate<Value>(schema: z.ZodType<Value>, data: unknown): Value {
  const result = schema.safeParse(data);
  if (result.success) return result.data;
  throw badRequest(explain(schema, result.error.issues[0]!));
}

export const validatorOf: FastifySchemaCompiler<z.ZodType> =
  ({ schema, httpPart }) =>
  (data: Record<string, string | string[]>) => ({
    value: validate(schema, httpPart === "querystring" ? collectWhere(data) : data),
  });

/** Builds a count question from its parameters, given as text. */
export function readCountQuestion(parameters: Record<string, string | string[] | undefined>): CountQuestion {
  return countQuestionOf(validate(countParameters, parameters));
}
