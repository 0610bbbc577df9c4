import { createHash } from "node:crypto";
import { pb } from "@sketchd/proto";
import type { Sketch, SketchDefinition } from "./definitions.ts";
import { SketchdError } from "./errors.ts";
import { decodeVersioned, FORMAT_VERSION } from "./format.ts";
import { LIMITS } from "./limits.ts";
import { describeChange, meaningOf } from "./meaning.ts";
import type { Log, LogSlice } from "./ports/log.ts";

const PARTITION = 0;
const ID_CHARS = 10;

/**
 * Which sketch holds which name, as all processes agree. Each appends its claims to one log and reads them
 * back; the earlier of two claims holds, so processes that start together reach the same verdict.
 */
export class Catalog {
  readonly #log: Log;
  #offset = 0;
  #shards: number | undefined;
  readonly #declared = new Map<string, pb.Declaration>();
  readonly #droppedIds = new Set<string>();

  constructor(log: Log) {
    this.#log = log;
  }

  /** Gives each definition its id, or refuses a configuration that the stored data contradicts. */
  async declare(
    shards: number,
    definitions: readonly SketchDefinition[],
    signal: AbortSignal,
  ): Promise<Sketch[]> {
    for (;;) {
      await this.#catchUp(signal);
      this.#refuseConflicts(shards, definitions);
      const claims: pb.CatalogEntry.$Properties[] = definitions
        .filter(({ name }) => !this.#declared.has(name))
        .map((definition) => ({ declared: this.#declarationOf(definition) }));
      if (this.#shards === undefined) claims.unshift({ shards });
      if (claims.length === 0)
        return definitions.map((each) => ({ ...each, id: this.#declarationOf(each).id }));
      await this.#append(claims);
    }
  }

  /** Frees the name, and returns its id. That stays dead, so no replay, and no process with an old configuration, revives it. */
  async drop(name: string, signal: AbortSignal): Promise<string> {
    await this.#catchUp(signal);
    const declaration = this.#declared.get(name);
    if (!declaration) {
      const stored = [...this.#declared.keys()].join(", ") || "none";
      throw new SketchdError("not_found", `no sketch "${name}" is stored; stored sketches: ${stored}`);
    }
    await this.#append([{ dropped: declaration.id }]);
    await this.#catchUp(signal);
    return declaration.id;
  }

  isDropped(id: string): boolean {
    return this.#droppedIds.has(id);
  }

  /** Keeps `isDropped` current until `signal` aborts. */
  async follow(signal: AbortSignal): Promise<void> {
    for await (const slice of this.#log.read(PARTITION, this.#offset, signal)) this.#apply(slice);
  }

  #refuseConflicts(shards: number, definitions: readonly SketchDefinition[]): void {
    if (this.#shards !== undefined && this.#shards !== shards) {
      const fix = `set kafka.shards back to ${this.#shards}, or start afresh under another kafka.prefix`;
      throw new SketchdError(
        "bad_config",
        `the stored data has ${this.#shards} shards, not ${shards}; ${fix}`,
      );
    }
    const sources = new Map(Array.from(this.#declared.values(), ({ name, source }) => [name, source]));
    for (const definition of definitions) {
      const { name, source } = definition;
      const [stored, meaning] = [this.#declared.get(name)?.meaning, meaningOf(definition)];
      if (stored !== undefined && stored !== meaning) {
        throw new SketchdError(
          "bad_config",
          `sketch "${name}" is stored with ${describeChange(stored, meaning)}; change it back, give the new ` +
            `sketch another name, or remove it from the configuration and run "sketchd drop ${name} --yes"`,
        );
      }
      sources.set(name, source.name);
      const siblings = [...sources.values()].filter((each) => each === source.name).length;
      if (stored === undefined && siblings > LIMITS.sketchesPerSource) {
        throw new SketchdError(
          "bad_config",
          `source "${source.name}" would have over ${LIMITS.sketchesPerSource} sketches, counting stored ones ` +
            `that are no longer configured; drop those, or put "${name}" on a second source with the same topic`,
        );
      }
    }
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
    await this.#log.append(PARTITION, encoded);
  }

  async #catchUp(signal: AbortSignal): Promise<void> {
    const [end = 0] = await this.#log.ends([PARTITION]);
    if (this.#offset >= end) return;
    for await (const slice of this.#log.read(PARTITION, this.#offset, signal)) {
      this.#apply(slice);
      if (this.#offset >= end) return;
    }
    signal.throwIfAborted();
  }

  #apply({ records, next }: LogSlice): void {
    for (const { value, offset } of records) {
      const { shards, declared, dropped } = decodeVersioned(
        pb.CatalogEntry,
        value,
        `catalog entry ${offset}`,
      );
      if (shards) this.#shards ??= shards;
      if (declared) this.#claim(new pb.Declaration(declared));
      if (dropped) this.#release(dropped);
    }
    this.#offset = next;
  }

  #claim(declaration: pb.Declaration): void {
    if (this.#declared.has(declaration.name) || this.isDropped(declaration.id)) return;
    this.#declared.set(declaration.name, declaration);
  }

  #release(id: string): void {
    this.#droppedIds.add(id);
    for (const [name, declaration] of this.#declared) if (declaration.id === id) this.#declared.delete(name);
  }
}
