// Folded keys are buffered here as rows of (slot, hash), where a slot is a cell's number. Appending a row touches no
// sketch state, so it stays in the CPU cache. A drain sorts the rows by slot, and gives the host each cell's hashes.
//
// Looking cells up in batches is several times as fast. Until its lookup, a row refers to its cell by name.

import { Bytes } from "./bytes";
import { Extractor, writeGroupValue } from "./extractor";
import { onCell, onGroup } from "./host";
import { addEntry, Entry, ENTRY_BYTES, Interner } from "./interner";
import { spend } from "./step";
import { Value } from "./value";

/** The size of a lookup batch. The memory that a batch prefetches must stay in the CPU cache until it is used. */
const NAMES_MAX = 128;
const NONE = -1;
/** Roughly the memory that the host needs for each window and shard that has cells, however few. */
const CELL_BATCH_BYTES = 900;

// A cell's name is its window, then its group's name: the sketch, then the `by` values.
const WINDOW_BYTES = 8;
const SKETCH_BYTES = 2;

class Row {
  hash: u64;
  /** The cell's slot. Until the lookup, this is the offset of the cell's name in `names`. */
  slot: i32;
}

class Cell {
  window: f64;
  sketch: i32;
  group: i32;
  /** Used during a drain: first the cell's number of rows, and then the index at which its next hash goes. */
  end: i32;
}

const ROW_BYTES = <i32>offsetof<Row>();
const CELL_BYTES = <i32>offsetof<Cell>();

/** The pending memory is measured whenever the rows have grown by this much. */
const MEASURE_BYTES = NAMES_MAX * ROW_BYTES;
/** Rows wait for their lookup until there are this many bytes of them, since a measure counts only known windows. */
const UNSLOTTED_BYTES_MAX = 4096 * ROW_BYTES;

const slots = new Interner();
const groups = new Interner();
/** Each sketch's windows that have cells, for the sketches that are sharded by group and by key. */
const windowsByGroup = new Interner();
const windowsByKey = new Interner();
const cells = new Bytes();
const rows = new Bytes();
const sorted = new Bytes();
const ordering = new Bytes();

/** The cell names that wait for their lookup, as a list of entries. */
const names = new Bytes();
let nameCount = 0;
const groupNames = new Bytes();
/** The rows before this byte offset have been given their slots. */
let slottedBytes = 0;
/** For each sketch, the offset of its latest cell name in `names`. */
const latestNames: i32[] = [];
/** For each sketch, the window of its newest cell. */
const latestWindows: f64[] = [];
const isShardedByKey: bool[] = [];
let shards = 1;
let measureAt = MEASURE_BYTES;
let measuredBytes = 0;

export function setShards(count: i32): void {
  shards = count;
}

/** Returns the new sketch's number. */
export function addSketch(shardsByKey: bool): i32 {
  latestWindows.push(NaN);
  isShardedByKey.push(shardsByKey);
  return latestNames.push(NONE) - 1;
}

/** Adds the extractor's keys, given their hashes, to the cell of one of the current event's groups. */
export function addRows(
  sketch: i32,
  window: f64,
  extractor: Extractor,
  combination: i32,
  hashes: usize,
): void {
  let name = extractor.by.length > 0 ? NONE : sharedName(sketch, window);
  if (name == NONE) {
    name = beginName(sketch, window);
    extractor.writeGroup(names, combination);
    endName(name);
  }
  for (let i = 0; i < extractor.keyCount; i++) addRow(name, load<u64>(hashes + i * 8));
  if (rows.length >= measureAt) measure();
}

/** Like `addRows`, for one key, and for one `by` value or none. */
export function addPlainRow(sketch: i32, window: f64, group: Value | null, hash: u64): void {
  let name = group != null ? NONE : sharedName(sketch, window);
  if (name == NONE) {
    name = beginName(sketch, window);
    if (group != null) writeGroupValue(names, group);
    endName(name);
  }
  addRow(name, hash);
  if (rows.length >= measureAt) measure();
}

function addRow(name: i32, hash: u64): void {
  const row = changetype<Row>(rows.extend(ROW_BYTES));
  row.hash = hash;
  row.slot = name;
}

/** Without `by` fields, consecutive events of one window go to the same cell, and share its name. */
function sharedName(sketch: i32, window: f64): i32 {
  const name = latestNames[sketch];
  return name != NONE && load<f64>(entryAt(names, name).text) == window ? name : NONE;
}

function measure(): void {
  if (rows.length - slottedBytes > UNSLOTTED_BYTES_MAX) lookUpNames();
  const bytes = pendingBytes();
  spend(bytes - measuredBytes);
  measuredBytes = bytes;
  measureAt = rows.length + MEASURE_BYTES;
}

/** Starts a cell's name. Append its `by` values to `names`, and then call `endName`. */
function beginName(sketch: i32, window: f64): i32 {
  if (nameCount == NAMES_MAX) lookUpNames();
  const name = names.length;
  const text = names.extend(ENTRY_BYTES + WINDOW_BYTES + SKETCH_BYTES) + ENTRY_BYTES;
  store<f64>(text, window);
  store<u16>(text + WINDOW_BYTES, sketch);
  nameCount++;
  return (latestNames[sketch] = name);
}

function endName(name: i32): void {
  entryAt(names, name).length = names.length - name - ENTRY_BYTES;
}

function lookUpNames(): void {
  const firstNew = slots.count;
  slots.internAll(entryAt(names, 0), nameCount);
  const first = names.start;
  for (let at = rows.start + slottedBytes, end = rows.start + rows.length; at < end; at += ROW_BYTES) {
    const row = changetype<Row>(at);
    row.slot = changetype<Entry>(first + row.slot).id;
  }
  slottedBytes = rows.length;
  if (slots.count > firstNew) openCells(firstNew);
  names.length = nameCount = 0;
  latestNames.fill(NONE);
}

/** Creates the cells of the names that were given slots from `first` on. */
function openCells(first: i32): void {
  groupNames.length = 0;
  for (let slot = first, name = entryAt(names, 0); slot < slots.count; name = name.next) {
    if (name.id != slot) continue;
    slot++;
    const cell = changetype<Cell>(cells.extend(CELL_BYTES));
    cell.window = load<f64>(name.text);
    cell.sketch = load<u16>(name.text + WINDOW_BYTES);
    cell.end = 0;
    if (cell.window != latestWindows[cell.sketch]) {
      latestWindows[cell.sketch] = cell.window;
      const windows = isShardedByKey[cell.sketch] ? windowsByKey : windowsByGroup;
      windows.intern(name.text, WINDOW_BYTES + SKETCH_BYTES);
    }
    addEntry(groupNames, name.text + WINDOW_BYTES, name.length - WINDOW_BYTES);
  }

  let known = groups.count;
  groups.internAll(entryAt(groupNames, 0), slots.count - first);
  for (let slot = first, name = entryAt(groupNames, 0); slot < slots.count; slot++, name = name.next) {
    const cell = cellAt(slot);
    cell.group = name.id;
    if (name.id == known) onGroup(known++, cell.sketch, name.text + SKETCH_BYTES, name.length - SKETCH_BYTES);
  }
}

/** Includes what a drain will need for cell batches. With many windows and shards, each row can have its own. */
export function pendingBytes(): i32 {
  if (rows.length == 0) return 0;
  const batches =
    min<f64>(<f64>windowsByGroup.count * shards, slots.count) +
    min<f64>(<f64>windowsByKey.count * shards, rows.length / ROW_BYTES);
  return rows.length + names.length + cells.length + slots.byteLength + <i32>batches * CELL_BATCH_BYTES;
}

export function pendingCells(): i32 {
  return slots.count;
}

/** Past `knownBytesMax` the groups are renumbered from 0, and the host must compute their names and shards again. */
export function drain(knownBytesMax: i32): void {
  lookUpNames();
  const order = orderByGroup();
  const hashes = sortRows(order);
  for (let i = 0, start = 0; i < slots.count; i++) {
    const cell = cellAt(load<i32>(order + i * 4));
    onCell(cell.sketch, cell.group, cell.window, hashes + start * 8, cell.end - start);
    start = cell.end;
  }
  rows.length = cells.length = slottedBytes = measuredBytes = 0;
  measureAt = MEASURE_BYTES;
  slots.clear();
  windowsByGroup.clear();
  windowsByKey.clear();
  latestWindows.fill(NaN);
  if (groups.byteLength > knownBytesMax) groups.clear();
}

/**
 * Returns the slots, roughly sorted by group number, so that the host and the mergers visit their memory in the order
 * in which they filled it. This is a counting sort with no more bins than there are cells.
 */
function orderByGroup(): usize {
  const count = slots.count;
  const order = ordering.reset(count * 8);
  const bins = order + count * 4;
  const shift = 32 - clz(groups.count / max(count, 1));
  memory.fill(bins, 0, count * 4);
  for (let slot = 0; slot < count; slot++) postIncrement(bins + (cellAt(slot).group >> shift) * 4);
  for (let bin = bins, total = 0; bin < bins + count * 4; bin += 4) {
    const size = load<i32>(bin);
    store<i32>(bin, total);
    total += size;
  }
  for (let slot = 0; slot < count; slot++)
    store<i32>(order + postIncrement(bins + (cellAt(slot).group >> shift) * 4) * 4, slot);
  return order;
}

function postIncrement(at: usize): i32 {
  const before = load<i32>(at);
  store<i32>(at, before + 1);
  return before;
}

/** Counting-sorts the hashes into the given order of slots. Leaves each cell's `end` just past its hashes. */
function sortRows(order: usize): usize {
  const end = rows.start + rows.length;
  for (let at = rows.start; at < end; at += ROW_BYTES) cellAt(changetype<Row>(at).slot).end++;
  let total = 0;
  for (let i = 0; i < slots.count; i++) {
    const cell = cellAt(load<i32>(order + i * 4));
    const count = cell.end;
    cell.end = total;
    total += count;
  }
  const hashes = sorted.reset(total * 8);
  for (let at = rows.start; at < end; at += ROW_BYTES) {
    const row = changetype<Row>(at);
    const cell = cellAt(row.slot);
    store<u64>(hashes + cell.end++ * 8, row.hash);
  }
  return hashes;
}

function cellAt(slot: i32): Cell {
  return changetype<Cell>(cells.start + slot * CELL_BYTES);
}

function entryAt(list: Bytes, offset: i32): Entry {
  return changetype<Entry>(list.start + offset);
}
