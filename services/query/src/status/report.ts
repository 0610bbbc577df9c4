import { withTimeout } from "@sketchd/async";
import { messageOf } from "@sketchd/core";

/** Short, since a status is needed most when something hangs. */
const TIMEOUT_MS = 1500;

/** Either a value, or the reason why it could not be fetched. */
export interface Report<Value> {
  readonly value?: Value;
  readonly error?: string;
}

export function report<Value>(who: string, work: Promise<Value>): Promise<Report<Value>> {
  return withTimeout(TIMEOUT_MS, who, work).then(
    (value) => ({ value }),
    (error: unknown) => ({ error: messageOf(error) }),
  );
}
