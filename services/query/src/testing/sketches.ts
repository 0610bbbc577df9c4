import { parseConfig } from "@sketchd/runtime";

export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;

/** An HLL sketch named "visitors", unless `settings` say otherwise. */
export function sketchOf(settings = {}) {
  const sketches = { visitors: { source: "clicks", type: "hll", key: "user", ...settings } };
  const config = parseConfig(JSON.stringify({ sources: { clicks: {} }, sketches }), "test");
  return { ...config.sketches[0], id: "0123456789ab" };
}
