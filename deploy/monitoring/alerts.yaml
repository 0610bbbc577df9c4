# Prometheus alerts for sketchd. Installations that share a Prometheus must differ in the label `namespace`.
groups:
  - name: sketchd
    rules:
      # With no merger left there are no series, so the rule looks back a day for them.
      - alert: SketchdShardsUnserved
        expr: |
          (max by (namespace) (sketchd_shards) or max by (namespace) (max_over_time(sketchd_shards[1d])))
          unless on (namespace)
            count by (namespace) (max by (namespace, shard) (sketchd_shard_serving) == 1) >= max by (namespace) (sketchd_shards)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Some shards have no merger that serves them.
          runbook_url: docs/guides/monitoring.md#sketchdshardsunserved

      - alert: SketchdShardsFailing
        expr: increase(sketchd_shard_failures_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Shards of {{ $labels.instance }} keep failing and being restored.
          runbook_url: docs/guides/monitoring.md#sketchdshardsfailing

      - alert: SketchdCheckpointOverdue
        expr: sketchd_shard_checkpoint_age_seconds > 7200 and sketchd_shard_unsaved_deltas > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Shard {{ $labels.shard }} has deltas, and no checkpoint for two hours.
          runbook_url: docs/guides/monitoring.md#sketchdcheckpointoverdue

      - alert: SketchdAnswersStale
        expr: max by (namespace, sketch) (sketchd_freshness_seconds) > 120
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Answers of sketch {{ $labels.sketch }} are over two minutes behind.
          runbook_url: docs/guides/monitoring.md#sketchdanswersstale

      - alert: SketchdCatchUpStuck
        expr: |
          max by (namespace, sketch) (sketchd_catching_up) == 1
          unless
            max by (namespace, sketch) (sketchd_lag_offsets) < max by (namespace, sketch) (sketchd_lag_offsets offset 10m)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: New sketch {{ $labels.sketch }} is not catching up with its topic.
          runbook_url: docs/guides/monitoring.md#sketchdcatchupstuck

      - alert: SketchdEventsLost
        expr: time() - max by (namespace, sketch) (sketchd_gap_timestamp_seconds > 0) < 3600
        labels: { severity: critical }
        annotations:
          summary: Sketch {{ $labels.sketch }} has lost events.
          runbook_url: docs/guides/monitoring.md#sketchdeventslost

      # Every sketch of a source counts each event that was not rejected, so the busiest one stands for them all.
      - alert: SketchdEventsRejected
        expr: |
          (sum by (namespace, source) (increase(sketchd_events_total{outcome="rejected"}[10m])) > 10)
          * 19 > max by (namespace, source) (sum by (namespace, source, sketch) (increase(sketchd_events_total{sketch!=""}[10m])))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over 5% of the events of source {{ $labels.source }} are rejected.
          runbook_url: docs/guides/monitoring.md#sketchdeventsrejected

      - alert: SketchdKeysMissing
        expr: |
          sum by (namespace, sketch) (increase(sketchd_events_total{outcome=~"missingKey|badKey"}[30m])) > 100
          and sum by (namespace, sketch) (increase(sketchd_events_total{outcome="added"}[30m])) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Sketch {{ $labels.sketch }} gets events, and finds a key in none.
          runbook_url: docs/guides/monitoring.md#sketchdkeysmissing

      - alert: SketchdBloomOverfull
        expr: max by (namespace, sketch) (sketchd_bloom_fill_ratio) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Sketch {{ $labels.sketch }} gives more false positives than its errorRate.
          runbook_url: docs/guides/monitoring.md#sketchdbloomoverfull

      - alert: SketchdRequestsFailing
        expr: |
          sum by (namespace) (rate(sketchd_http_request_duration_seconds_count{status=~"5.."}[5m]))
          / sum by (namespace) (rate(sketchd_http_request_duration_seconds_count[5m])) > 0.05
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Over 5% of the requests to the API fail.
          runbook_url: docs/guides/monitoring.md#sketchdrequestsfailing

      - alert: SketchdQuestionsSlow
        expr: |
          histogram_quantile(0.9, sum by (namespace, route, le) (
            rate(sketchd_http_request_duration_seconds_bucket{route=~".*/(count|contains)",status="200"}[5m])
          )) > 2.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over a tenth of the answers of {{ $labels.route }} take over 2.5 s.
          runbook_url: docs/guides/monitoring.md#sketchdquestionsslow

      - alert: SketchdPeerBehind
        expr: max by (namespace, peer) (sketchd_peer_lag_seconds) > 300
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The copy of region {{ $labels.peer }} is over five minutes behind.
          runbook_url: docs/guides/monitoring.md#sketchdpeerbehind

      - alert: SketchdDedupeShardsUnowned
        expr: |
          (
            max by (namespace, dedupe) (sketchd_dedupe_shards)
            or max by (namespace, dedupe) (max_over_time(sketchd_dedupe_shards[1d]))
          )
          unless
            count by (namespace, dedupe) (max by (namespace, dedupe, shard) (sketchd_dedupe_lag_seconds))
            >= max by (namespace, dedupe) (sketchd_dedupe_shards)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Some shards of dedupe stage {{ $labels.dedupe }} have no process.
          runbook_url: docs/guides/monitoring.md#sketchddedupeshardsunowned

      - alert: SketchdDedupeOutputBehind
        expr: max by (namespace, dedupe) (sketchd_dedupe_lag_seconds) > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The output of dedupe stage {{ $labels.dedupe }} is over five minutes behind.
          runbook_url: docs/guides/monitoring.md#sketchddedupeoutputbehind

      - alert: SketchdDedupeInputBehind
        expr: |
          (sum by (namespace, dedupe, region) (sketchd_dedupe_lag_offsets) > 0)
          unless
            sum by (namespace, dedupe, region) (sketchd_dedupe_lag_offsets)
            < sum by (namespace, dedupe, region) (sketchd_dedupe_lag_offsets offset 10m)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Dedupe stage {{ $labels.dedupe }} is not keeping up with its source in {{ $labels.region }}.
          runbook_url: docs/guides/monitoring.md#sketchddedupeinputbehind

      - alert: SketchdDedupeExpiryHeld
        expr: max by (namespace, dedupe) (sketchd_dedupe_expiry_lag_seconds) > 900
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A slow or dead input keeps the ids of dedupe stage {{ $labels.dedupe }} from expiring.
          runbook_url: docs/guides/monitoring.md#sketchddedupeexpiryheld

      # A loss is usually found when a process starts, before any scrape has seen the counter at zero.
      - alert: SketchdDedupeEventsLost
        expr: |
          count by (namespace, dedupe) (
            increase(sketchd_dedupe_events_total{outcome="lost"}[1h]) > 0
            or (sketchd_dedupe_events_total{outcome="lost"} > 0 unless sketchd_dedupe_events_total offset 1h)
          )
        labels: { severity: critical }
        annotations:
          summary: Kafka deleted events before dedupe stage {{ $labels.dedupe }} had read them.
          runbook_url: docs/guides/monitoring.md#sketchddedupeeventslost

      - alert: SketchdOutputBehind
        expr: max by (namespace, output) (sketchd_output_lag_seconds) > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Output {{ $labels.output }} is over five minutes behind.
          runbook_url: docs/guides/monitoring.md#sketchdoutputbehind

      - alert: SketchdOutputUnowned
        expr: max by (namespace, output) (sketchd_output_owned) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No query process runs output {{ $labels.output }}.
          runbook_url: docs/guides/monitoring.md#sketchdoutputunowned
