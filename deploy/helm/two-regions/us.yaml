# helm install sketchd deploy/helm/sketchd -f deploy/helm/two-regions/common.yaml -f deploy/helm/two-regions/us.yaml
config:
  region: us
  kafka:
    brokers: ["kafka.us.example:9093"]
    ssl: { ca: { secret: kafka-us, key: ca.crt } }
    sasl: { mechanism: scram-sha-512, username: sketchd-us, password: { secret: kafka-us, key: password } }
  peers:
    eu:
      brokers: ["kafka.eu.example:9093"]
      ssl: { ca: { secret: kafka-eu, key: ca.crt } }
      sasl: { mechanism: scram-sha-512, username: sketchd-us, password: { secret: kafka-eu, key: password } }
