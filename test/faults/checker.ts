// Keeps the exact sets of events, and checks answers against them. It knows nothing about processes or faults.
//
// An answer must include every event that is due: one that Kafka acknowledged before the answer's `asOf`, or whose post
// was acknowledged before the question. It may include any other event that has been sent, since a write that failed
// may still have happened.
//
// An answer may omit due events only if it says that it is incomplete, and only within the gaps that it lists. It may
// list a gap only while a fault has lost events of that sketch. It must not include an event whose deletion was done
// before the question.
import { readRedis } from "../../packages/sketch/src/hll/redis-format.ts";
import { registersOf } from "../../packages/sketch/src/testing/oracles.ts";
import { ERROR_RATE, type Event, startOf } from "./events.ts";

/** A count of up to this many keys must be exact. A larger one may be off by eight standard errors. */
const SPARSE_KEYS_MAX = 4000;
const DENSE_TOLERANCE = 0.05;
const PRECISION = 14;

/** An answer's freshness and coverage. Times are in epoch milliseconds, and all processes read the same clock. */
export interface AnswerMetadata {
  sketch: string;
  askedAt: number;
  asOf: number;
  complete: boolean;
  gaps?: readonly ReportedGap[];
}

export interface ReportedGap {
  from: string | null;
  to: string;
  cause: string;
}

/** A period in which gaps are allowed: from just before a fault loses events until the gaps are accepted. */
interface Loss {
  sketches: readonly string[];
  causes: readonly string[];
  endedAt: number;
}

interface Counted {
  count: number;
  rows?: { group: { page: string }; start: string; count: number }[];
}

interface OutputValue {
  count: number;
  complete: boolean;
  asOf: string;
}

export class Checker {
  readonly events: Event[] = [];
  readonly violations: string[] = [];
  readonly checked = { count: 0, contains: 0, export: 0 };
  /** How many of the checked answers were incomplete. */
  incomplete = 0;
  /** For each event that was deleted from `pruned`, when that deletion was done. It is Infinity until then. */
  readonly deletedAt = new Map<Event, number>();
  readonly #losses: Loss[] = [];
  readonly #acknowledgedAt = new Map<Event, number>();
  readonly #absentKeys = { asked: 0, present: 0 };

  /** Call this before the first attempt to write the events. */
  sending(events: readonly Event[]): void {
    this.events.push(...events);
  }

  acknowledged(events: readonly Event[], at = Date.now()): void {
    for (const event of events) this.#acknowledgedAt.set(event, at);
  }

  /** Notes that a truncation has removed these events. They are not due until they are acknowledged again. */
  withdrawn(events: readonly Event[]): void {
    for (const event of events) this.#acknowledgedAt.delete(event);
  }

  /** Notes that these events may go from `pruned` from now on, and must be gone once the result is called. */
  deleting(events: readonly Event[]): () => void {
    const fresh = events.filter((event) => !this.deletedAt.has(event));
    const note = (at: number) => fresh.forEach((event) => this.deletedAt.set(event, at));
    note(Infinity);
    return () => note(Date.now());
  }

  /** Allows gaps of these causes in these sketches, for every question that is asked until the result is called. */
  allowGaps(sketches: readonly string[], causes: readonly string[]): () => void {
    const loss = { sketches, causes, endedAt: Infinity };
    this.#losses.push(loss);
    return () => void (loss.endedAt = Date.now());
  }

  /** Checks a 409, which says that the sketch has a gap. */
  checkRefusal(sketch: string, askedAt: number, detail: string): void {
    if (this.#causesAllowed(sketch, askedAt).length === 0)
      this.violations.push(
        `a question was refused though nothing was lost: ${detail} (asked ${new Date(askedAt).toJSON()})`,
      );
  }

  /** Checks a count of the events that `matches` accepts, and its rows by page and window if it has any. */
  checkCount(
    what: string,
    matches: (event: Event) => boolean,
    answer: Counted,
    metadata: AnswerMetadata,
  ): void {
    this.#begin("count", what, metadata);
    const sent = this.#possibleOf(matches, metadata);
    this.#checkNumber(what, sent, answer.count, metadata);
    if (!answer.rows) return;

    const cells = new Map<string, { events: Event[]; count: number }>();
    const cellOf = (page: string, start: string) => {
      const name = `${page.replace(/x+$/, "")} at ${start}`;
      return cells.get(name) ?? cells.set(name, { events: [], count: 0 }).get(name)!;
    };
    for (const event of sent) cellOf(event.page, startOf(event.window)).events.push(event);
    for (const { group, start, count } of answer.rows) cellOf(group.page, start).count += count;
    for (const [name, { events, count }] of cells)
      this.#checkNumber(`${metadata.sketch}'s row ${name}`, events, count, metadata);
  }

  /** Checks an output's record, which counts `events`. It lists no gaps, so an incomplete one may omit any. */
  checkRecord(what: string, sketch: string, events: readonly Event[], record: OutputValue): void {
    const [{ count, complete }, asOf] = [record, Date.parse(record.asOf)];
    const gaps = complete ? [] : [{ from: null, to: "9999-01-01", cause: "" }];
    this.#checkNumber(what, events, count, { sketch, askedAt: asOf, asOf, complete, gaps });
  }

  /** Compares register by register, so that a key that is still in flight can't hide a lost one. */
  checkExport(
    what: string,
    matches: (event: Event) => boolean,
    value: Uint8Array,
    metadata: AnswerMetadata,
  ): void {
    this.#begin("export", what, metadata);
    const sent = this.#possibleOf(matches, metadata);
    const [least, most] = [ranksOf(this.#dueOf(sent, metadata)), ranksOf(sent)];
    const ranks = readRedis(value);
    if (ranks.some((rank, at) => rank < least[at])) this.#violate(`${what} omits keys`, metadata);
    if (ranks.some((rank, at) => rank > most[at])) this.#violate(`${what} invents keys`, metadata);
  }

  /** `present` has an entry for each event's key, followed by entries for keys that were never sent or looked up. */
  checkContains(events: readonly Event[], present: readonly boolean[], metadata: AnswerMetadata): void {
    this.#begin("contains", "a lookup", metadata);
    const denied = this.#dueOf(
      events.filter((_, at) => present[at] !== true),
      metadata,
    );
    if (denied.length > 0)
      this.#violate(
        `a lookup omits ${denied.length} keys, such as ${denied[0].key} (${denied[0].via})`,
        metadata,
      );

    const absentKeys = present.slice(events.length);
    const asked = (this.#absentKeys.asked += absentKeys.length);
    const found = (this.#absentKeys.present += absentKeys.filter(Boolean).length);
    // A filter that is exactly at its error rate exceeds this bound in less than one run in a million.
    if (absentKeys.includes(true) && found > 10 + 2 * ERROR_RATE * asked)
      this.#violate(`lookups invent ${found} of ${asked} keys that were never sent`, metadata);
  }

  #checkNumber(what: string, sent: readonly Event[], count: number, metadata: AnswerMetadata): void {
    const due = this.#dueOf(sent, metadata).length;
    const tolerance = sent.length > SPARSE_KEYS_MAX ? DENSE_TOLERANCE : 0;
    if (!(count >= due * (1 - tolerance)))
      this.#violate(`${what} omits keys: it is ${count}, and ${due} were due`, metadata);
    if (count > sent.length * (1 + tolerance))
      this.#violate(`${what} invents keys: it is ${count}, and ${sent.length} were sent`, metadata);
  }

  #possibleOf(matches: (event: Event) => boolean, { sketch, askedAt }: AnswerMetadata): Event[] {
    const isGone = (event: Event) => sketch === "pruned" && this.deletedAt.get(event)! < askedAt;
    return this.events.filter((event) => matches(event) && !isGone(event));
  }

  #dueOf(events: readonly Event[], { sketch, askedAt, asOf, complete, gaps = [] }: AnswerMetadata): Event[] {
    const kept = sketch === "pruned" ? events.filter((event) => !this.deletedAt.has(event)) : events;
    return outside(complete ? [] : gaps, kept).filter(
      (event) => (this.#acknowledgedAt.get(event) ?? Infinity) < (event.via === "post" ? askedAt : asOf),
    );
  }

  #begin(kind: keyof Checker["checked"], what: string, metadata: AnswerMetadata): void {
    const { sketch, askedAt, asOf, complete, gaps = [] } = metadata;
    this.checked[kind]++;
    if (!complete) this.incomplete++;
    if (!(asOf <= Date.now())) this.violations.push(`${what} has an asOf that is not in the past: ${asOf}`);
    if (complete !== (gaps.length === 0))
      this.#violate(`${what} has complete: ${complete}, and lists ${gaps.length} gaps`, metadata);
    const allowed = this.#causesAllowed(sketch, askedAt);
    for (const gap of gaps.filter(({ cause }) => !allowed.includes(cause)))
      this.#violate(`${what} has a gap that no loss explains: ${JSON.stringify(gap)}`, metadata);
  }

  #causesAllowed(sketch: string, askedAt: number): string[] {
    return this.#losses
      .filter(({ sketches, endedAt }) => askedAt <= endedAt && sketches.includes(sketch))
      .flatMap(({ causes }) => causes);
  }

  #violate(problem: string, { askedAt, asOf }: AnswerMetadata): void {
    this.violations.push(`${problem} (asked ${new Date(askedAt).toJSON()}, asOf ${new Date(asOf).toJSON()})`);
  }
}

/** The events whose times lie in none of the gaps. */
export function outside(gaps: readonly ReportedGap[], events: readonly Event[]): Event[] {
  const ranges = gaps.map(({ from, to }) => [from === null ? -Infinity : Date.parse(from), Date.parse(to)]);
  return events.filter(({ time }) => !ranges.some(([from, to]) => time >= from && time < to));
}

export function ranksOf(events: readonly Event[]): Uint8Array {
  const hashes = events.map(({ hash }) => hash);
  return registersOf(hashes, PRECISION).map((register) => register >> 2);
}
