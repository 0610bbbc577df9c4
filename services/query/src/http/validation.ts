import type { FastifySchemaCompiler } from "fastify";
import { z } from "zod";
import type { CountQuestion } from "../questions/count.ts";
import { badRequest, quote } from "../refusals.ts";
import { countParameters, countQuestionOf, gatherWhere } from "./parameters.ts";

function explain(schema: z.ZodType, issue: z.core.$ZodIssue): string {
  if (issue.code !== "unrecognized_keys" || issue.path.length > 0 || !(schema instanceof z.ZodObject)) {
    return `${z.core.toDotPath(issue.path) || "the body"}: ${issue.message}`;
  }
  const known = Object.keys(schema.shape).join(", ") || "none";
  return `unknown parameter ${quote(issue.keys[0] ?? "")}; this call takes ${known}`;
}

/** Checks one part of a request, and names its first fault. */
export const validatorOf: FastifySchemaCompiler<z.ZodType> =
  ({ schema, httpPart }) =>
  (data: Record<string, string | string[]>) => {
    const result = schema.safeParse(httpPart === "querystring" ? gatherWhere(data) : data);
    const [issue] = result.error?.issues ?? [];
    if (issue) throw badRequest(explain(schema, issue));
    return { value: result.data };
  };

/** From the parameters of a count, as text. */
export function readCountQuestion(parameters: Record<string, string | string[] | undefined>): CountQuestion {
  const result = countParameters.safeParse(parameters);
  if (result.success) return countQuestionOf(result.data);
  throw badRequest(explain(countParameters, result.error.issues[0]!));
}
