// The types of the server's own schemas. The published declarations spell them out, so users need no zod.
export type * from "../../../services/query/src/answers.ts";
