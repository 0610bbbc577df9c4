global: { scrape_interval: 10s, evaluation_interval: 10s }
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: sketchd
    authorization: { credentials_file: /tokens/read }
    static_configs:
      - targets: ["worker:7480", "merger:7480", "query:7480", "replicator:7480", "dedupe:7480"]
        labels: { namespace: eu }
      - targets: ["us:7480"]
        labels: { namespace: us }
  - job_name: sketchd-outputs
    metrics_path: /v1/metrics
    authorization: { credentials_file: /tokens/read }
    static_configs:
      - targets: ["query:7480"]
        labels: { namespace: eu }
