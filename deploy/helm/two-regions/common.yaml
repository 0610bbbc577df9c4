# What both regions share. Each has a Kubernetes cluster and a Kafka of its own: see docs/guides/deploy.md.
config:
  kafka:
    shards: 12 # Must be the same in every region.
    replicationFactor: 3
  sources:
    clicks: { topic: clicks }
  sketches:
    visitors: { source: clicks, type: hll, key: user, by: [page], window: 1h, retain: 90d }
    seen: { source: clicks, type: bloom, key: id, capacity: 10000000, retain: 7d }
  dedupe:
    clicks: { source: clicks, key: id, within: 7d, order: false, output: clicks-unique, regions: [eu, us] }

merger:
  replicas: 3
