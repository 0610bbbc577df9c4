import { murmur64 } from "../../sketch/assembly/murmur";
import { addPlainRow, addRows, addSketch } from "./cells";
import { Extractor, holdsPlainText, Outcome } from "./extractor";
import { hashKeys } from "./hashes";
import { onTally } from "./host";
import { readIds } from "./ids";
import { PathNode } from "./paths";
import { isStepOver } from "./step";

/** Stands for every group of an event. */
export const ALL_GROUPS = i32.MAX_VALUE;

/** Folds events into one sketch, and keeps its tally for the current call. */
export class Sketch {
  readonly extractor: Extractor = new Extractor();
  private readonly index: i32;
  private horizon: f64 = 0;
  /** For `foldPlain`, the first paths of a simple extractor's fields. */
  private keyNode: PathNode | null = null;
  private byNode: PathNode | null = null;
  /** What became of the current event. */
  private outcome: Outcome = Outcome.Extracted;
  /** The number of events, by outcome. */
  private readonly tally: StaticArray<i32> = new StaticArray<i32>(Outcome.Expired + 1);
  private readonly savedTally: StaticArray<i32> = new StaticArray<i32>(Outcome.Expired + 1);

  /** `windowMs` is 0 for a sketch with no window. A sketch that `keepsIds` has one key field, which is not hashed. */
  constructor(
    private readonly windowMs: f64,
    private readonly keepsIds: bool,
    shardsByKey: bool,
  ) {
    this.index = addSketch(shardsByKey);
  }

  begin(horizon: f64): void {
    this.horizon = horizon;
    this.tally.fill(0);
    const extractor = this.extractor;
    if (this.keepsIds || !extractor.isSimple) return;
    this.keyNode = extractor.key[0].paths[0];
    if (extractor.by.length > 0) this.byNode = extractor.by[0].paths[0];
  }

  /** Tallies the event, and adds its groups from `first` on. Returns the group at which the step ended, or `ALL_GROUPS`. */
  @inline
  fold(time: f64, first: i32): i32 {
    const window = this.windowMs == 0 ? 0 : floor(time / this.windowMs) * this.windowMs;
    return first == 0 && this.foldPlain(window) ? ALL_GROUPS : this.foldAny(window, first);
  }

  /** A shortcut for the usual event, whose key and group are plain text. It reads the nodes, and skips the fields. */
  @inline
  private foldPlain(window: f64): bool {
    const key = this.keyNode;
    const by = this.byNode;
    if (key == null || !holdsPlainText(key) || (by != null && !holdsPlainText(by))) return false;
    if (window < this.horizon || isStepOver) return false;
    const hash = murmur64(key.value.start, key.value.length);
    addPlainRow(this.index, window, by != null ? by.value : null, hash);
    this.count(Outcome.Extracted);
    return true;
  }

  private foldAny(window: f64, first: i32): i32 {
    const extractor = this.extractor;
    let outcome = extractor.extract();
    const ids = this.keepsIds && outcome == Outcome.Extracted ? readIds(extractor.key[0]) : 0;
    if (outcome == Outcome.Extracted) {
      if (this.keepsIds && ids == 0) outcome = Outcome.BadKey;
      else if (window < this.horizon) outcome = Outcome.Expired;
    }
    this.count(outcome);
    if (outcome != Outcome.Extracted || first >= extractor.groupCount) return ALL_GROUPS;

    const hashes = this.keepsIds ? ids : hashKeys(extractor);
    for (let group = first; group < extractor.groupCount; group++) {
      if (isStepOver) return group;
      addRows(this.index, window, extractor, group, hashes);
    }
    return ALL_GROUPS;
  }

  private count(outcome: Outcome): void {
    this.outcome = outcome;
    this.tally[outcome]++;
  }

  /** After `fold`, the keys times the groups of an event whose arrays multiply, or else 0. */
  get product(): i32 {
    const extractor = this.extractor;
    const isCounted = this.outcome == Outcome.Extracted && extractor.isProduct;
    return isCounted ? extractor.keyCount * extractor.groupCount : 0;
  }

  /** Takes the event that was folded last out of the tally. */
  uncount(): void {
    this.tally[this.outcome]--;
  }

  saveTally(): void {
    for (let outcome = 0; outcome <= Outcome.Expired; outcome++)
      this.savedTally[outcome] = this.tally[outcome];
  }

  restoreTally(): void {
    for (let outcome = 0; outcome <= Outcome.Expired; outcome++)
      this.tally[outcome] = this.savedTally[outcome];
  }

  report(index: i32, rejected: i32, tombstone: i32): void {
    const tally = this.tally;
    onTally(
      index,
      tally[Outcome.Extracted],
      tally[Outcome.Filtered],
      tally[Outcome.MissingKey],
      tally[Outcome.BadKey],
      tally[Outcome.Expired],
      rejected,
      tombstone,
    );
  }
}
