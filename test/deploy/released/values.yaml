# Values for the chart of release 0.1.0, which is packaged beside them. Later charts must keep accepting them.
image: { repository: registry.example/sketchd, tag: "0.1.0", pullPolicy: Always, pullSecrets: [pull] }
config:
  region: eu
  kafka:
    brokers: ["kafka.eu.example:9093"]
    shards: 2
    ssl: { ca: { secret: kafka-eu, key: ca.crt } }
    sasl: { mechanism: scram-sha-512, username: sketchd, password: { secret: kafka-eu, key: password } }
  peers:
    us: { brokers: ["kafka.us.example:9093"] }
  sources:
    clicks: { topic: "${TOPIC}" }
  sketches:
    visitors: { source: clicks, type: hll, key: user }
  dedupe:
    clicks: { source: clicks, key: id, within: 7d, output: clicks-unique }
files: { notes.txt: text }
env: [{ name: TOPIC, value: clicks }]
auth: { secret: tokens }
tls: { secret: certificate }
host: "::"
logLevel: debug
podAnnotations: { owner: data }
podLabels: { team: data }
spreadOver: [kubernetes.io/hostname]
podIds: { runAsUser: 2000, runAsGroup: 2000, fsGroup: 2000 }
worker: { replicas: 1, resources: { limits: { memory: 768Mi } }, priorityClassName: low }
merger:
  replicas: 3
  storage: { size: 20Gi, className: fast }
  nodeSelector: { disk: ssd }
  tolerations: [{ key: dedicated, operator: Exists }]
  affinity: {}
query: { redis: true, service: { type: NodePort, annotations: { internal: "true" } } }
replicator: { replicas: 1 }
dedupe: { storage: { size: 5Gi } }
networkPolicy: { enabled: true, clients: [{ namespaceSelector: {} }], monitoring: [] }
helmTest: { enabled: true }
