import type { Condition, DedupeDefinition, Field, Path, SketchDefinition } from "@sketchd/core";
import { Root, Test } from "../assembly/codes.ts";
import { type Address, foldCase, type Kernel } from "./kernel.ts";

/** Builds the kernel's picture of what to read from each event. */
export class Plan {
  readonly #kernel: Kernel;
  /** By their paths, so that sketches which share a field read it once. */
  readonly #fields = new Map<string, Address>();

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
  }

  setTime(field: Field): void {
    this.#kernel.exports.setTimeField(this.#field(field));
  }

  packFor({ key, order }: Pick<DedupeDefinition, "key" | "order">, shards: number): void {
    this.#kernel.exports.packFor(shards, order ? this.#field(order) : 0);
    for (const field of key) this.#kernel.exports.addIdField(this.#field(field));
  }

  addSketch({ type, windowMs, key, by, where }: SketchDefinition): Address {
    const { exports } = this.#kernel;
    const sketch = exports.newSketch(windowMs ?? 0, type.keys === "ids");
    for (const field of key) exports.addKeyField(sketch, this.#field(field));
    for (const field of by) exports.addByField(sketch, this.#field(field));
    for (const { field, condition } of where) {
      const { test, operands, negated = false } = flatten(condition);
      const filter = exports.addFilter(sketch, this.#field(field), test, negated, operands.includes(null));
      for (const operand of operands) {
        if (operand !== null) exports.addOperand(filter, ...this.#kernel.loadText(operand));
      }
    }
    return sketch;
  }

  #field({ paths }: Field): Address {
    const id = JSON.stringify(paths);
    let field = this.#fields.get(id);
    if (field === undefined) {
      field = this.#kernel.exports.newField();
      for (const path of paths) this.#kernel.exports.addPath(field, this.#place(path));
      this.#fields.set(id, field);
    }
    return field;
  }

  #place(path: Path): Address {
    const { exports } = this.#kernel;
    const [root, ...names] = stepsOf(path);
    let place = exports.rootPlace(root);
    for (const name of names) place = exports.childPlace(place, ...this.#kernel.loadText(name));
    return place;
  }
}

function stepsOf(path: Path): [Root, ...string[]] {
  switch (path.in) {
    case "body":
      return [Root.Body, ...path.names];
    case "header":
      return [Root.Headers, path.name];
    case "key":
      return [Root.Key];
    case "value":
      return [Root.Value];
  }
}

interface FlatCondition {
  readonly test: Test;
  readonly operands: readonly (string | null)[];
  readonly negated?: boolean;
}

function flatten(condition: Condition): FlatCondition {
  switch (condition.is) {
    case "oneOf":
      return { test: Test.OneOf, operands: condition.values };
    case "present":
      return { test: Test.Present, operands: [] };
    case "prefixed":
      return { test: Test.Prefixed, operands: [condition.text] };
    case "containing":
      return { test: Test.Containing, operands: [foldCase(condition.text)] };
    case "not": {
      const inner = flatten(condition.condition);
      return { ...inner, negated: !inner.negated };
    }
  }
}
