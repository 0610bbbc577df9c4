// Makes `npm run typecheck` fail if the types that answer-types.js writes differ from those that zod infers.
import type * as Inferred from "@sketchd/client";
import type * as Written from "../dist/index.js";

type Answers<Client> = {
  [Name in keyof Client]: Client[Name] extends (...args: never[]) => Promise<infer Answer>
    ? Required<Answer>
    : never;
};
type Fits<Narrow extends Wide, Wide> = [Narrow, Wide];

export type SameTypes = [
  Fits<Answers<Inferred.Client>, Answers<Written.Client>>,
  Fits<Answers<Written.Client>, Answers<Inferred.Client>>,
];
