// sketchd sends each request in one version. A broker lists the versions that it takes, and hangs up on any other.
import { BrokerMismatch } from "./errors.ts";
import type { Api, VersionRange } from "./messages.ts";

/** The first release with Metadata 12 and Fetch 13, which name topics by their ids. */
const OLDEST_KAFKA = "3.1";

export function tooOld(problem: string): BrokerMismatch {
  return new BrokerMismatch(`${problem}; sketchd needs Kafka ${OLDEST_KAFKA} or later`);
}

/** Undefined if the broker takes this version of the request. */
export function versionMismatch(
  offered: readonly VersionRange[],
  api: Api,
  { apiKey, apiVersion }: { apiKey: number; apiVersion: number },
): BrokerMismatch | undefined {
  const range = offered.find((each) => each.apiKey === apiKey);
  const lacks = `it lacks version ${apiVersion} of the ${api} API`;
  if (!range) return tooOld(`${lacks} (it has none)`);
  const problem = `${lacks} (it has ${range.minVersion} to ${range.maxVersion})`;
  if (apiVersion > range.maxVersion) return tooOld(problem);
  if (apiVersion < range.minVersion) return new BrokerMismatch(`${problem}; it is too new for this sketchd`);
  return undefined;
}
