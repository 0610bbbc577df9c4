import { addRows, addSketch } from "./cells";
import { Extractor, Outcome } from "./extractor";
import { hashKeys } from "./hashes";
import { onTally } from "./host";
import { readIds } from "./ids";

/** Folds events into one sketch, and keeps its tally for the current call. */
export class Sketch {
  readonly extractor: Extractor = new Extractor();
  private readonly index: i32 = addSketch();
  private horizon: f64 = 0;
  private added: i32 = 0;
  private filtered: i32 = 0;
  private missingKey: i32 = 0;
  private badKey: i32 = 0;
  private expired: i32 = 0;

  /** `windowMs` is 0 for a sketch with no window. A sketch that `keepsIds` has one key field, which is not hashed. */
  constructor(
    private readonly windowMs: f64,
    private readonly keepsIds: bool,
  ) {}

  begin(horizon: f64): void {
    this.horizon = horizon;
    this.added = this.filtered = this.missingKey = this.badKey = this.expired = 0;
  }

  fold(time: f64): void {
    const outcome = this.extractor.extract();
    const ids = this.keepsIds && outcome == Outcome.Extracted ? readIds(this.extractor.key[0]) : 0;
    const window = this.windowMs == 0 ? 0 : floor(time / this.windowMs) * this.windowMs;
    if (outcome == Outcome.Filtered) this.filtered++;
    else if (outcome == Outcome.MissingKey) this.missingKey++;
    else if (outcome == Outcome.BadKey || (this.keepsIds && ids == 0)) this.badKey++;
    else if (window < this.horizon) this.expired++;
    else this.add(window, this.keepsIds ? ids : hashKeys(this.extractor));
  }

  report(index: i32, rejected: i32, tombstone: i32): void {
    onTally(
      index,
      this.added,
      this.filtered,
      this.missingKey,
      this.badKey,
      this.expired,
      rejected,
      tombstone,
    );
  }

  private add(window: f64, hashes: usize): void {
    const extractor = this.extractor;
    for (let group = 0; group < extractor.groupCount; group++) {
      addRows(this.index, window, extractor, group, hashes);
    }
    this.added++;
  }
}
