kafka:
  brokers: ["127.0.0.1:9092"]
  prefix: tutorial
sources:
  views: { topic: pageviews, time: ts }
sketches:
  visitors: { source: views, type: hll, key: user, by: [page], window: 1h, retain: 90d }
  seen: { source: views, type: bloom, key: id, errorRate: 0.001, retain: 7d }
dedupe:
  unique: { source: views, key: id, within: 7d, order: false, output: pageviews-unique }
