import { createHash } from "node:crypto";
import { pb } from "@sketchd/proto";
import { CATALOG_PARTITION, Claims, DEFAULT_REGION } from "./claims.ts";
import type { DedupeDefinition, Layout, Sketch, SketchDefinition } from "./definitions.ts";
import { SketchdError } from "./errors.ts";
import { FORMAT_VERSION } from "./format.ts";
import { LIMITS } from "./limits.ts";
import { describeChange, meaningOf, meaningOfDedupe } from "./meaning.ts";
import type { Log } from "./ports/log.ts";

const ID_CHARS = 10;

interface Configured {
  readonly layout: Layout;
  readonly sketches: readonly SketchDefinition[];
  readonly dedupes: readonly DedupeDefinition[];
}

/**
 * Which sketch holds which name, as all processes agree. Each appends its claims to one log and reads them
 * back; the earlier of two claims holds, so processes that start together reach the same verdict.
 */
export class Catalog {
  readonly #log: Log;
  readonly #claims: Claims;

  constructor(log: Log) {
    this.#log = log;
    this.#claims = new Claims(log);
  }

  /** Gives each sketch its id, or refuses a configuration that the stored data contradicts. */
  async declare({ layout, sketches, dedupes }: Configured, signal: AbortSignal): Promise<Sketch[]> {
    for (;;) {
      await this.#claims.catchUp(signal);
      const entries = [
        ...this.#claimLayout(layout),
        ...this.#claimSketches(sketches),
        ...dedupes.flatMap((dedupe) => this.#claimDedupe(dedupe)),
      ];
      if (entries.length === 0)
        return sketches.map((each) => ({ ...each, id: this.#declarationOf(each).id }));
      await this.#append(entries);
    }
  }

  /** Frees the name, and returns its id. That stays dead, so no replay, and no process with an old configuration, revives it. */
  async drop(name: string, signal: AbortSignal): Promise<string> {
    await this.#claims.catchUp(signal);
    const declaration = this.#claims.sketches.get(name);
    if (!declaration) {
      const stored = [...this.#claims.sketches.keys()].join(", ") || "none";
      throw new SketchdError("not_found", `no sketch "${name}" is stored; stored sketches: ${stored}`);
    }
    await this.#append([{ dropped: declaration.id }]);
    await this.#claims.catchUp(signal);
    return declaration.id;
  }

  isDropped(id: string): boolean {
    return this.#claims.droppedIds.has(id);
  }

  /** Keeps `isDropped` current until `signal` aborts. */
  follow(signal: AbortSignal): Promise<void> {
    return this.#claims.follow(signal);
  }

  // Each of these returns the entries that the log still lacks, or throws if it has others.

  #claimLayout({ shards, region }: Layout): pb.CatalogEntry.$Properties[] {
    const stored = this.#claims;
    const afresh = "or start afresh under another kafka.prefix";
    if (stored.shards !== undefined && stored.shards !== shards) {
      refuse(
        `the stored data has ${stored.shards} shards, not ${shards}; set kafka.shards back to ${stored.shards}, ${afresh}`,
      );
    }
    if (stored.region !== undefined && stored.region !== region) {
      refuse(`the stored data is of region "${stored.region}", not "${region}"; set region back, ${afresh}`);
    }
    return [
      ...(stored.shards === undefined ? [{ shards }] : []),
      ...(stored.region === undefined && region !== DEFAULT_REGION ? [{ region }] : []),
    ];
  }

  #claimSketches(definitions: readonly SketchDefinition[]): pb.CatalogEntry.$Properties[] {
    const declared = this.#claims.sketches;
    const sources = new Map(Array.from(declared.values(), ({ name, source }) => [name, source]));
    return definitions.flatMap((definition) => {
      const { name, source } = definition;
      const [stored, meaning] = [declared.get(name)?.meaning, meaningOf(definition)];
      if (stored === meaning) return [];
      if (stored !== undefined) {
        refuse(
          `sketch "${name}" is stored with ${describeChange(stored, meaning)}; change it back, give the new ` +
            `sketch another name, or remove it from the configuration and run "sketchd drop ${name} --yes"`,
        );
      }
      sources.set(name, source.name);
      if ([...sources.values()].filter((each) => each === source.name).length > LIMITS.sketchesPerSource) {
        refuse(
          `source "${source.name}" would have over ${LIMITS.sketchesPerSource} sketches, counting stored ones ` +
            `that are no longer configured; drop those, or put "${name}" on a second source with the same topic`,
        );
      }
      return { declared: this.#declarationOf(definition) };
    });
  }

  #claimDedupe(definition: DedupeDefinition): pb.CatalogEntry.$Properties[] {
    const { name } = definition;
    const [stored, meaning] = [this.#claims.dedupes.get(name), meaningOfDedupe(definition)];
    if (stored === undefined) return [{ dedupe: { name, meaning } }];
    if (stored === meaning) return [];
    const fix =
      "change it back, or give it another name and output, since it would read its source from the start";
    return refuse(`dedupe "${name}" holds ids for ${describeChange(stored, meaning)}; ${fix}`);
  }

  #declarationOf(definition: SketchDefinition): pb.Declaration {
    const { name, source } = definition;
    const meaning = meaningOf(definition);
    for (let life = 0; ; life++) {
      const id = createHash("sha256")
        .update(`${name}\n${meaning}\n${life}`)
        .digest("base64url")
        .slice(0, ID_CHARS);
      if (!this.isDropped(id)) return new pb.Declaration({ name, id, meaning, source: source.name });
    }
  }

  async #append(entries: readonly pb.CatalogEntry.$Properties[]): Promise<void> {
    const encoded = entries.map((entry) =>
      pb.CatalogEntry.encode({ version: FORMAT_VERSION, ...entry }).finish(),
    );
    await this.#log.append(CATALOG_PARTITION, encoded);
  }
}

function refuse(problem: string): never {
  throw new SketchdError("bad_config", problem);
}
