// Finds out how the real key extractor reads one event. The extractor yields only cells, so each probe is a sketch: one
// grouped by a field reveals that field's values as its groups, and one with a 1 ms window reveals the time.
import {
  decodeGroup,
  emptyTally,
  type Field,
  forEachCell,
  OUTCOMES,
  type RecordBatch,
  type Sketch,
  type SketchDefinition,
  sketchType,
  type SourceDefinition,
  type Tally,
  type WhereClause,
} from "@sketchd/core";
import { type Bookmark, EventFolder } from "@sketchd/fold";

const LAYOUT = { region: "check", peers: [], shards: 1 };

interface ProbeResult {
  readonly outcome: keyof Tally;
  readonly cells: { readonly window: number; readonly group: string }[];
}

export interface Extraction {
  /** Why the event was rejected. */
  readonly reason: string | undefined;
  readonly time: number | undefined;
  outcomeFor(sketch: SketchDefinition): keyof Tally;
  /** Null means that the field is null or missing. The list is empty if the value is not text, or is too long. */
  valuesOf(field: Field): (string | null)[];
  passes(clause: WhereClause): boolean;
}

/** Probe sketches that are folded together, each keyed by what it probes: a field, a clause, a sketch or the source. */
class ProbeSet {
  readonly #sketches: ReadonlyMap<object, Sketch>;
  readonly #folder: EventFolder;

  constructor(source: SourceDefinition, probes: readonly (readonly [object, SketchDefinition])[]) {
    this.#sketches = new Map(
      probes.map(([key, sketch], index) => [key, { ...sketch, name: `${index}`, id: `${index}` }]),
    );
    this.#folder = new EventFolder([...this.#sketches.values()], source, LAYOUT);
  }

  fold(batch: RecordBatch, now: number): { reason: string | undefined; results: Map<object, ProbeResult> } {
    const tallies = Array.from(this.#sketches, ([key, sketch]) => ({ key, sketch, tally: emptyTally() }));
    let reason: string | undefined;
    for (let at: Bookmark = { offset: batch.next - 1 }; at.offset < batch.next;)
      at = this.#folder.foldBatch(batch, at, tallies, now, (_offset, why) => (reason = why));
    const deltas = [...this.#folder.drain().values()].flat();
    const results = tallies.map(({ key, sketch, tally }) => {
      const cells: ProbeResult["cells"] = [];
      for (const cellBatch of deltas.flatMap(({ id, cells }) => (id === sketch.id ? cells : [])))
        forEachCell(cellBatch, (group) => cells.push({ window: cellBatch.window, group }));
      return [key, { outcome: OUTCOMES.find((each) => tally[each] > 0) ?? "rejected", cells }] as const;
    });
    return { reason, results: new Map(results) };
  }
}

export class Probe {
  readonly #source: SourceDefinition;
  /** Reads exactly what a worker reads, so it rejects the same events. */
  readonly #real: ProbeSet;
  /** Has no time field, so it can read an event whose time is unusable. */
  readonly #fields: ProbeSet;

  constructor(source: SourceDefinition, sketches: readonly SketchDefinition[]) {
    const type = sketchType("hll");
    // With no key fields, every event has a key.
    const takesAll = {
      ...{ name: "", source, type, settings: type.settings.parse({}) },
      ...{ key: [], by: [], where: [], windowMs: undefined, retainMs: undefined },
    };
    const clauses = sketches.flatMap(({ where }) => where);
    const fields = new Set([
      ...sketches.flatMap(({ key, by }) => [...key, ...by]),
      ...clauses.map(({ field }) => field),
      ...(source.time ? [source.time] : []),
    ]);
    this.#source = source;
    this.#real = new ProbeSet(source, [
      [source, { ...takesAll, windowMs: 1 }],
      ...sketches.map((sketch) => [sketch, sketch] as const),
    ]);
    this.#fields = new ProbeSet({ ...source, time: undefined }, [
      ...Array.from(fields, (field) => [field, { ...takesAll, by: [field] }] as const),
      ...clauses.map((clause) => [clause, { ...takesAll, where: [clause] }] as const),
    ]);
  }

  /** `batch` must hold exactly one record. */
  read(batch: RecordBatch, now: number): Extraction {
    const { reason, results: real } = this.#real.fold(batch, now);
    // With no time field the record's timestamp is used. Override it, or one in the future would reject the event.
    const { results } = this.#fields.fold({ ...batch, appendTime: now }, now);
    return {
      reason,
      time: real.get(this.#source)!.cells[0]?.window,
      outcomeFor: (sketch) => real.get(sketch)!.outcome,
      valuesOf: (field) => results.get(field)!.cells.flatMap(({ group }) => decodeGroup(group)),
      passes: (clause) => results.get(clause)!.outcome === "added",
    };
  }
}
