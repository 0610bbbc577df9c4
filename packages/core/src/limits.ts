const KiB = 1024;
const MiB = 1024 * KiB;

/** The ways on from an answer that would have more than `LIMITS.rowsPerAnswer` rows. */
export const TOO_MANY_ROWS_FIX =
  "stream them with Accept: text/csv, or keep fewer with top, min, where, a shorter range or a longer step";

/** What sketchd refuses to go past. docs/reference/limits.md lists them for users. */
export const LIMITS = {
  eventBytes: 16 * MiB,
  eventDepth: 128,
  /** The events of one record or line, which `each` or a top-level array gives it. */
  eventsPerValue: 1_000_000,
  keyBytes: 64 * KiB,
  /** All `by` values of one event together. */
  groupBytes: 8 * KiB,
  /** The most key and group combinations that the arrays of one event may give one sketch. */
  keysPerEvent: 100_000,
  /** How far an event's time may be ahead of its arrival. */
  aheadMs: 24 * 3_600_000,
  /** The cursors of a source's sketches must fit the 4 KB that Kafka allows for an offset's metadata. */
  sketchesPerSource: 32,
  shards: 1024,
  requestBytes: 32 * MiB,
  /** Keys times groups, summed over a post's events and sketches, wherever a sketch reads several arrays of an event. */
  productsPerPost: 10_000_000,
  keysPerRequest: 100_000,
  rowsPerAnswer: 10_000,
  /** A stream has any number of rows, but its steps are planned in memory. */
  stepsPerStream: 100_000,
  /** The streams of rows that one query process serves. Each holds a few MB for as long as its client takes. */
  streamsAtOnce: 8,
  /** Cells that one question may read in one shard. */
  cellsPerQuestion: 10_000_000,
  /** The keys of one lookup times the Bloom layers that they are looked up in, in one shard. */
  probesPerLookup: 100_000_000,
  /** Memory that one question's unfinished rows, total or export may take, in a merger or a query process. */
  rowBytesPerQuestion: 256 * MiB,
  /** The data of one `KeyCommand`, which must fit a delta beside its key. */
  commandDataBytes: 256 * KiB,
  /** A delta or a table row. It is well under Kafka's default limit of 1 MB for a batch. */
  recordBytes: 512 * KiB,
} as const;
