// Asks the key extractor what it makes of one event. It only ever yields cells, so questions are put as sketches:
// one grouped by a field names its cells after that field's values, and one with a window of 1 ms gives the time.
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
import { EventFolder } from "@sketchd/fold";

const LAYOUT = { region: "check", peers: [], shards: 1 };

interface Answer {
  readonly outcome: keyof Tally;
  readonly cells: { readonly window: number; readonly group: string }[];
}

export interface Reading {
  /** Why the event was rejected. */
  readonly reason: string | undefined;
  readonly time: number | undefined;
  outcomeFor(sketch: SketchDefinition): keyof Tally;
  /** Null stands for null or missing. None if the field holds what is not text, or too much of it. */
  valuesOf(field: Field): (string | null)[];
  passes(filter: WhereClause): boolean;
}

/** Sketches that each answer a question, by what it is about. */
class Panel {
  readonly #sketches: ReadonlyMap<object, Sketch>;
  readonly #folder: EventFolder;

  constructor(source: SourceDefinition, questions: readonly (readonly [object, SketchDefinition])[]) {
    this.#sketches = new Map(
      questions.map(([about, sketch], index) => [about, { ...sketch, name: `${index}`, id: `${index}` }]),
    );
    this.#folder = new EventFolder([...this.#sketches.values()], source, LAYOUT);
  }

  ask(batch: RecordBatch, now: number): { reason: string | undefined; answers: Map<object, Answer> } {
    const riders = Array.from(this.#sketches, ([about, sketch]) => ({ about, sketch, tally: emptyTally() }));
    let reason: string | undefined;
    this.#folder.foldBatch(batch, batch.next - 1, riders, now, (_offset, why) => (reason = why));
    const deltas = [...this.#folder.drain().values()].flat();
    const answers = riders.map(({ about, sketch, tally }) => {
      const cells: Answer["cells"] = [];
      for (const run of deltas.flatMap(({ id, cells }) => (id === sketch.id ? cells : [])))
        forEachCell(run, (group) => cells.push({ window: run.window, group }));
      return [about, { outcome: OUTCOMES.find((each) => tally[each] > 0) ?? "rejected", cells }] as const;
    });
    return { reason, answers: new Map(answers) };
  }
}

export class Probe {
  readonly #source: SourceDefinition;
  /** Reads just what a worker reads, so it rejects the same events. */
  readonly #real: Panel;
  /** Has no time field, so it can read an event whose time is unusable. */
  readonly #fields: Panel;

  constructor(source: SourceDefinition, sketches: readonly SketchDefinition[]) {
    const type = sketchType("hll");
    // With no key fields, every event has a key.
    const takesAll = {
      ...{ name: "", source, type, settings: type.settings.parse({}) },
      ...{ key: [], by: [], where: [], windowMs: undefined, retainMs: undefined },
    };
    const filters = sketches.flatMap(({ where }) => where);
    const fields = new Set([
      ...sketches.flatMap(({ key, by }) => [...key, ...by]),
      ...filters.map(({ field }) => field),
      ...(source.time ? [source.time] : []),
    ]);
    this.#source = source;
    this.#real = new Panel(source, [
      [source, { ...takesAll, windowMs: 1 }],
      ...sketches.map((sketch) => [sketch, sketch] as const),
    ]);
    this.#fields = new Panel({ ...source, time: undefined }, [
      ...Array.from(fields, (field) => [field, { ...takesAll, by: [field] }] as const),
      ...filters.map((filter) => [filter, { ...takesAll, where: [filter] }] as const),
    ]);
  }

  /** The batch holds one record. */
  read(batch: RecordBatch, now: number): Reading {
    const { reason, answers: real } = this.#real.ask(batch, now);
    // Its own timestamp may lie in the future, which matters only where there is no time field.
    const { answers } = this.#fields.ask({ ...batch, appendTime: now }, now);
    return {
      reason,
      time: real.get(this.#source)!.cells[0]?.window,
      outcomeFor: (sketch) => real.get(sketch)!.outcome,
      valuesOf: (field) => answers.get(field)!.cells.flatMap(({ group }) => decodeGroup(group)),
      passes: (filter) => answers.get(filter)!.outcome === "added",
    };
  }
}
