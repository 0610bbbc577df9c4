# helm install sketchd deploy/helm/sketchd -f deploy/helm/two-regions/common.yaml -f deploy/helm/two-regions/eu.yaml
config:
  region: eu
  kafka:
    brokers: ["kafka.eu.example:9093"]
    ssl: { ca: { secret: kafka-eu, key: ca.crt } }
    sasl: { mechanism: scram-sha-512, username: sketchd-eu, password: { secret: kafka-eu, key: password } }
  peers:
    us:
      brokers: ["kafka.us.example:9093"]
      ssl: { ca: { secret: kafka-us, key: ca.crt } }
      sasl: { mechanism: scram-sha-512, username: sketchd-eu, password: { secret: kafka-us, key: password } }
