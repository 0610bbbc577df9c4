// Every scanning function returns the address after what it read, or FAILED once it has noted why here.

import { Fault } from "../codes";

export const FAILED: usize = 0;

export let failure = Fault.BadSyntax;
export let failedAt: usize = 0;

export function fail(at: usize, fault: Fault = Fault.BadSyntax): usize {
  failure = fault;
  failedAt = at;
  return FAILED;
}
