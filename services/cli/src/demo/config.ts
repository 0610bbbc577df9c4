export const DEMO_CONFIG = `\
sources:
  clicks: { time: ts }
sketches:
  visitors: { source: clicks, type: hll, key: user, by: [page, country], window: 1h, retain: 30d }
  buyers: { source: clicks, type: hll, key: user, window: 1h, retain: 30d, where: { action: buy } }
  seen: { source: clicks, type: bloom, key: user, capacity: 500000, retain: 14d }
`;
