// The host describes its sketches through these calls, once. It holds the objects as addresses.

import { Root, Test } from "./codes";
import { Field } from "./fields";
import { Filter } from "./filters";
import { body, headers, Place, recordKey, recordValue } from "./places";
import { Sketch } from "./sketches";

export function rootPlace(root: Root): Place {
  if (root == Root.Body) return body;
  if (root == Root.Headers) return headers;
  return root == Root.Key ? recordKey : recordValue;
}

export function childPlace(parent: Place, name: usize, length: i32): Place {
  return parent.ensureChild(name, length);
}

export function newField(): Field {
  return new Field();
}

export function addPath(field: Field, place: Place): void {
  field.paths.push(place);
}

/** Sketches are numbered from 0, in the order of these calls. */
export function newSketch(windowMs: f64, keepsIds: bool): Sketch {
  return new Sketch(windowMs, keepsIds);
}

export function addKeyField(sketch: Sketch, field: Field): void {
  sketch.extractor.key.push(field);
}

export function addByField(sketch: Sketch, field: Field): void {
  sketch.extractor.by.push(field);
}

export function addFilter(
  sketch: Sketch,
  field: Field,
  test: Test,
  negated: bool,
  matchesNull: bool,
): Filter {
  const filter = new Filter(field, test, negated, matchesNull);
  sketch.extractor.where.push(filter);
  return filter;
}

export function addOperand(filter: Filter, start: usize, length: i32): void {
  filter.addOperand(start, length);
}
