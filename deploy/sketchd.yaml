# Unique visitors of each page, and event ids seen in the last week, from the topic "clicks".
kafka: # Leave this section out to run standalone, on events posted over HTTP.
  brokers: ["127.0.0.1:9092"]
sources:
  clicks: { topic: clicks }
sketches:
  visitors: { source: clicks, type: hll, key: user, by: [page], window: 1h, retain: 90d }
  seen: { source: clicks, type: bloom, key: id, errorRate: 0.001, retain: 7d }
