// Compares a configuration with the stored catalog, as a start would. It appends nothing.
import { existsSync } from "node:fs";
import { join } from "node:path";
import {
  CatalogState,
  describeRetain,
  diffCatalog,
  hasCode,
  type LogReader,
  messageOf,
  SketchdError,
} from "@sketchd/core";
import type { Inspection } from "@sketchd/kafka";
import type { Config } from "@sketchd/runtime";
import { openLocalLog } from "@sketchd/store";
import { LEVELDB_FOLDER, withStandIn } from "./scratch-copy.ts";

/** A log's reader would wait out any outage. */
const PATIENCE_MS = 10_000;

/** What the catalog says, unset for a fresh installation; or why it can't be read. */
export type Stored = { readonly claims: CatalogState | undefined } | { readonly absence: string };

export async function storedInKafka(kafka: Inspection): Promise<Stored> {
  try {
    const catalog = await kafka.catalog();
    return { claims: catalog && (await claimsIn(catalog)) };
  } catch (error) {
    if (!hasCode(error, "unavailable")) throw error;
    return { absence: error.message };
  }
}

export async function storedOnDisk(dataDir: string): Promise<Stored> {
  if (!existsSync(join(dataDir, LEVELDB_FOLDER)))
    return { absence: `${dataDir} holds no data; if it is kept elsewhere, give --data-dir` };
  try {
    const claims = await withStandIn(dataDir, async (disk) =>
      claimsIn(await openLocalLog(disk.store("catalog"))),
    );
    return { claims };
  } catch (error) {
    if (hasCode(error, "unreadable")) throw error;
    const isInUse = (error as { cause?: { code?: string } }).cause?.code === "LEVEL_LOCKED";
    return { absence: isInUse ? `${dataDir} is in use; stop the server first` : messageOf(error) };
  }
}

async function claimsIn(catalog: LogReader): Promise<CatalogState> {
  const [claims, signal] = [new CatalogState(catalog), AbortSignal.timeout(PATIENCE_MS)];
  await claims.catchUp(signal).catch((error: unknown) => {
    if (error !== signal.reason) throw error;
    throw new SketchdError("unavailable", `Can't read the catalog within ${PATIENCE_MS / 1000} s`);
  });
  return claims;
}

/** What a start would change, as lines to print, and all that it would refuse. */
export function compare(
  config: Config,
  claims: CatalogState | undefined,
): { lines: string[]; refusals: string[] } {
  if (!claims)
    return { lines: ["nothing is stored yet: a start would make a fresh installation"], refusals: [] };
  const differences = diffCatalog(config, claims);
  const refusals = differences.flatMap((each) => ("refusal" in each ? each.refusal : []));
  const changes = [
    ...differences.flatMap((each) => ("refusal" in each ? [] : (each.change ?? []))),
    ...unconfigured(config, claims),
  ];
  const outcome = refusals.length > 0 ? "be refused" : changes.length > 0 ? "go ahead" : "change nothing";
  const headline = `compared with the stored catalog: a start would ${outcome}`;
  return { lines: [headline, ...changes.map((each) => `- ${each}`)], refusals };
}

function unconfigured({ sketches }: Config, claims: CatalogState): string[] {
  return [...claims.sketches.values()]
    .filter(({ name }) => !sketches.some((sketch) => sketch.name === name))
    .map(({ name, id }) => {
      const retainMs = claims.retentionsOf(id).at(-1)?.retainMs ?? Infinity;
      const fate =
        retainMs === Infinity ? "stay until it is dropped" : `expire by retain ${describeRetain(retainMs)}`;
      return `sketch "${name}" is stored and no longer configured; its cells ${fate}`;
    });
}
