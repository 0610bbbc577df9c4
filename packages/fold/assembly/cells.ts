// Keys wait here as rows of (slot, hash), where a slot numbers a cell. Appending touches no state of any sketch,
// so it stays in cache; a drain sorts the rows by slot, and hands over each cell's hashes side by side.

import { Bytes } from "./bytes";
import { Extractor } from "./extractor";
import { onCell, onGroup } from "./host";
import { Interner } from "./interner";

/** Past this the groups are numbered afresh, and the host must work out their names and shards again. */
const KNOWN_GROUPS_BYTES_MAX = 8 << 20;

class Row {
  hash: u64;
  slot: i32;
}

class Cell {
  window: f64;
  sketch: i32;
  group: i32;
  /** How many rows it has; during a drain, where its next hash goes. */
  cursor: i32;
}

const ROW_BYTES = <i32>offsetof<Row>();
const CELL_BYTES = <i32>offsetof<Cell>();

/** A cell's name is its window (8 bytes), then its group's name: the sketch (2 bytes) and the `by` values. */
const name = new Bytes();
const slots = new Interner();
const groups = new Interner();
const cells = new Bytes();
const rows = new Bytes();
const sorted = new Bytes();

/** By sketch, the slot that it used last. It may be from before a drain. */
const recentSlots: i32[] = [];

/** Returns the new sketch's number. */
export function addSketch(): i32 {
  return recentSlots.push(0) - 1;
}

/** The slot of one of the current event's groups. */
export function slotOf(sketch: i32, window: f64, extractor: Extractor, combination: i32): i32 {
  // With no groups, event after event goes to one cell.
  const recent = recentSlots[sketch];
  if (extractor.by.length == 0 && recent < slots.count) {
    if (cellAt(recent).sketch == sketch && cellAt(recent).window == window) return recent;
  }

  const head = name.reset(10);
  store<f64>(head, window);
  store<u16>(head + 8, sketch);
  extractor.writeGroup(name, combination);
  const slot = slots.intern(name.start, name.length);
  if (slot * CELL_BYTES == cells.length) openCell(sketch, window);
  recentSlots[sketch] = slot;
  return slot;
}

function openCell(sketch: i32, window: f64): void {
  const cell = changetype<Cell>(cells.extend(CELL_BYTES));
  const known = groups.count;
  cell.window = window;
  cell.sketch = sketch;
  cell.group = groups.intern(name.start + 8, name.length - 8);
  cell.cursor = 0;
  if (groups.count > known) onGroup(cell.group, sketch, name.start + 10, name.length - 10);
}

export function addRows(slot: i32, hashes: usize, count: i32): void {
  const start = rows.extend(count * ROW_BYTES);
  for (let i = 0; i < count; i++) {
    const row = changetype<Row>(start + i * ROW_BYTES);
    row.hash = load<u64>(hashes + i * 8);
    row.slot = slot;
  }
}

export function pendingBytes(): i32 {
  return rows.length == 0 ? 0 : rows.length + cells.length + slots.byteLength;
}

export function drain(): void {
  const hashes = sortRows();
  for (let slot = 0, start = 0; slot < slots.count; slot++) {
    const cell = cellAt(slot);
    onCell(cell.sketch, cell.group, cell.window, hashes + start * 8, cell.cursor - start);
    start = cell.cursor;
  }
  rows.length = cells.length = 0;
  slots.clear();
  if (groups.byteLength > KNOWN_GROUPS_BYTES_MAX) groups.clear();
}

/** A counting sort. It leaves each cell's cursor at the end of its hashes. */
function sortRows(): usize {
  const end = rows.start + rows.length;
  for (let at = rows.start; at < end; at += ROW_BYTES) cellAt(changetype<Row>(at).slot).cursor++;
  let total = 0;
  for (let slot = 0; slot < slots.count; slot++) {
    const count = cellAt(slot).cursor;
    cellAt(slot).cursor = total;
    total += count;
  }
  const hashes = sorted.reset(total * 8);
  for (let at = rows.start; at < end; at += ROW_BYTES) {
    const row = changetype<Row>(at);
    const cell = cellAt(row.slot);
    store<u64>(hashes + cell.cursor++ * 8, row.hash);
  }
  return hashes;
}

function cellAt(slot: i32): Cell {
  return changetype<Cell>(cells.start + slot * CELL_BYTES);
}
