# Both regions read this file. They share one broker, so each has a prefix and a topic of its own.
region: ${REGION}
kafka: { brokers: ["kafka:9092"], prefix: "${REGION}", shards: 4 }
peers:
  ${PEER}: { brokers: ["kafka:9092"], prefix: "${PEER}" }
auth: { readToken: "${READ_TOKEN}", writeToken: "${WRITE_TOKEN}", clusterToken: "${CLUSTER_TOKEN}" }
sources:
  clicks: { topic: "clicks-${REGION}" }
sketches:
  visitors: { source: clicks, type: hll, key: user, by: [page], window: 1m, retain: 1d }
  seen: { source: clicks, type: bloom, key: id, capacity: 10000000, retain: 1d }
dedupe:
  clicks: { source: clicks, key: id, within: 1h, order: false, output: "clicks-${REGION}-unique" }
outputs:
  pages: { sketch: visitors, by: [page], over: 10m, top: 10, metrics: true }
