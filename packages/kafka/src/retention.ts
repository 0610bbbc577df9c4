// Kafka's retention goes by record timestamps, and records that pass through sketchd keep theirs.

/** What a topic's consumers get to read a record, at least. Of a shorter retention they get half. */
const READABLE_MS_MIN = 3_600_000;

/** The greatest age at which a record that is written to a topic with these settings still stays readable. */
export function keptAgeMaxMs(settings: Readonly<Record<string, string>>): number {
  const retentionMs = Number(settings["retention.ms"]);
  if (!settings["cleanup.policy"]?.includes("delete") || !(retentionMs >= 0)) return Infinity;
  return retentionMs - Math.min(READABLE_MS_MIN, retentionMs / 2);
}
