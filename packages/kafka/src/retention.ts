// Kafka's retention goes by record timestamps, and records that pass through sketchd keep theirs.

/** The least time that consumers get to read a record. With a short retention, they get half of it instead. */
const READABLE_MS_MIN = 3_600_000;

/** The age of the oldest record that can be written to a topic with these settings and still be read in time. */
export function keptAgeMaxMs(settings: Readonly<Record<string, string>>): number {
  const retentionMs = Number(settings["retention.ms"]);
  if (!settings["cleanup.policy"]?.includes("delete") || !(retentionMs >= 0)) return Infinity;
  return retentionMs - Math.min(READABLE_MS_MIN, retentionMs / 2);
}
