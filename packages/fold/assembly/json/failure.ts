// Every scanning function returns the address after what it read, or FAILED after recording the reason here.

import { Rejection } from "../codes";

export const FAILED: usize = 0;

export let failure = Rejection.BadSyntax;
export let failedAt: usize = 0;

export function fail(at: usize, rejection: Rejection = Rejection.BadSyntax): usize {
  failure = rejection;
  failedAt = at;
  return FAILED;
}
