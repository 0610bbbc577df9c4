# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: nothing fires on an idle installation
    interval: 1m
    input_series:
      - series: sketchd_shards
        values: 1x180
      - series: sketchd_shard_serving{shard="0"}
        values: 1x180
      - series: sketchd_shard_failures_total
        values: 0x180
      - series: sketchd_shard_checkpoint_age_seconds{shard="0"}
        values: 0+60x180
      - series: sketchd_shard_unsaved_deltas{shard="0"}
        values: 0x180
      - series: sketchd_freshness_seconds{sketch="seen"}
        values: 0.5x180
      - series: sketchd_catching_up{sketch="seen"}
        values: 1 0x180
      - series: sketchd_lag_offsets{sketch="seen"}
        values: 0x180
      - series: sketchd_gap_timestamp_seconds{sketch="seen"}
        values: 0x180
      - series: sketchd_events_total{source="clicks",outcome="rejected"}
        values: 0x180
      - series: sketchd_events_total{source="clicks",sketch="seen",outcome="added"}
        values: 0x180
      - series: sketchd_events_total{source="clicks",sketch="seen",outcome="missingKey"}
        values: 0x180
      - series: sketchd_bloom_fill_ratio{sketch="seen"}
        values: 0x180
      - series: sketchd_http_request_duration_seconds_count{route="/v1/sketches/:name/count",status="200"}
        values: 0x180
      - series: sketchd_http_request_duration_seconds_count{route="/v1/sketches/:name/count",status="503"}
        values: 1x180
      - series: sketchd_http_request_duration_seconds_bucket{route="/v1/sketches/:name/count",status="200",le="2.5"}
        values: 0x180
      - series: sketchd_http_request_duration_seconds_bucket{route="/v1/sketches/:name/count",status="200",le="+Inf"}
        values: 0x180
      - series: sketchd_peer_lag_seconds{peer="us",sketch="seen"}
        values: 3x180
      - series: sketchd_dedupe_shards{dedupe="clicks"}
        values: 1x180
      - series: sketchd_dedupe_lag_seconds{dedupe="clicks",shard="0"}
        values: 60x180
      - series: sketchd_dedupe_lag_offsets{dedupe="clicks",region="eu"}
        values: 0x180
      - series: sketchd_dedupe_expiry_lag_seconds{dedupe="clicks",shard="0"}
        values: 0x180
      - series: sketchd_dedupe_events_total{dedupe="clicks",outcome="lost"}
        values: 0x180
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[3h])
        eval_time: 3h
        exp_samples: []

  - name: nothing fires on a busy one that is well
    interval: 1m
    input_series:
      - series: sketchd_shards
        values: 1x180
      - series: sketchd_shard_serving{shard="0"}
        values: 1x180
      - series: sketchd_shard_failures_total
        values: 0x180
      - series: sketchd_shard_checkpoint_age_seconds{shard="0"}
        values: 0+60x59 0+60x59 0+60x60
      - series: sketchd_shard_unsaved_deltas{shard="0"}
        values: 0+240x59 0+240x59 0+240x60
      - series: sketchd_freshness_seconds{sketch="seen"}
        values: 0.5x180
      - series: sketchd_catching_up{sketch="seen"}
        values: 1 0x180
      - series: sketchd_lag_offsets{sketch="seen"}
        values: 800x180
      - series: sketchd_gap_timestamp_seconds{sketch="seen"}
        values: 0x180
      - series: sketchd_events_total{source="clicks",outcome="rejected"}
        values: 0+5x180
      - series: sketchd_events_total{source="clicks",sketch="seen",outcome="added"}
        values: 0+9000x180
      - series: sketchd_events_total{source="clicks",sketch="seen",outcome="missingKey"}
        values: 0+500x180
      - series: sketchd_bloom_fill_ratio{sketch="seen"}
        values: 0.2x180
      - series: sketchd_http_request_duration_seconds_count{route="/v1/sketches/:name/count",status="200"}
        values: 0+600x180
      - series: sketchd_http_request_duration_seconds_count{route="/v1/sketches/:name/count",status="503"}
        values: 0+1x180
      - series: sketchd_http_request_duration_seconds_bucket{route="/v1/sketches/:name/count",status="200",le="2.5"}
        values: 0+598x180
      - series: sketchd_http_request_duration_seconds_bucket{route="/v1/sketches/:name/count",status="200",le="+Inf"}
        values: 0+600x180
      - series: sketchd_peer_lag_seconds{peer="us",sketch="seen"}
        values: 3x180
      - series: sketchd_dedupe_shards{dedupe="clicks"}
        values: 1x180
      - series: sketchd_dedupe_lag_seconds{dedupe="clicks",shard="0"}
        values: 0.2x180
      - series: sketchd_dedupe_lag_offsets{dedupe="clicks",region="eu"}
        values: 0x180
      - series: sketchd_dedupe_expiry_lag_seconds{dedupe="clicks",shard="0"}
        values: 60x180
      - series: sketchd_dedupe_events_total{dedupe="clicks",outcome="lost"}
        values: 0x180
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[3h])
        eval_time: 3h
        exp_samples: []

  - name: a shard that moves is back in time, and one that stays in restore is not
    interval: 1m
    input_series:
      - series: sketchd_shards{instance="b"}
        values: 2x40
      - series: sketchd_shard_serving{instance="a",shard="0"}
        values: 1x5 stale
      - series: sketchd_shard_serving{instance="b",shard="0"}
        values: _x7 0 1x10 0x20
      - series: sketchd_shard_serving{instance="b",shard="1"}
        values: 1x40
    alert_rule_test:
      - { alertname: SketchdShardsUnserved, eval_time: 11m, exp_alerts: [] }
      - alertname: SketchdShardsUnserved
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Some shards have no merger that serves them.
              runbook_url: docs/guides/monitoring.md#sketchdshardsunserved

  - name: the last merger is gone, beside another installation that is well
    interval: 1m
    input_series:
      - series: sketchd_shards{namespace="eu"}
        values: 1x5 stale
      - series: sketchd_shard_serving{namespace="eu",shard="0"}
        values: 1x5 stale
      - series: sketchd_shards{namespace="us"}
        values: 1x30
      - series: sketchd_shard_serving{namespace="us",shard="0"}
        values: 1x30
    alert_rule_test:
      - { alertname: SketchdShardsUnserved, eval_time: 5m, exp_alerts: [] }
      - alertname: SketchdShardsUnserved
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: critical, namespace: eu }
            exp_annotations:
              summary: Some shards have no merger that serves them.
              runbook_url: docs/guides/monitoring.md#sketchdshardsunserved

  - name: a new installation has fewer shards than the old
    interval: 1m
    input_series:
      - series: sketchd_shards
        values: 2x5 1x30
      - series: sketchd_shard_serving{shard="0"}
        values: 1x36
      - series: sketchd_shard_serving{shard="1"}
        values: 1x5 stale
    alert_rule_test:
      - { alertname: SketchdShardsUnserved, eval_time: 30m, exp_alerts: [] }

  - name: one failure passes, and repeated ones do not
    interval: 1m
    input_series:
      - series: sketchd_shard_failures_total{instance="a"}
        values: 0x5 1x35
      - series: sketchd_shard_failures_total{instance="b"}
        values: 0x20 1+1x20
    alert_rule_test:
      - { alertname: SketchdShardsFailing, eval_time: 21m, exp_alerts: [] }
      - alertname: SketchdShardsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, instance: b }
            exp_annotations:
              summary: Shards of b keep failing and being restored.
              runbook_url: docs/guides/monitoring.md#sketchdshardsfailing

  - name: an idle shard needs no checkpoint, and a busy one does
    interval: 1m
    input_series:
      - series: sketchd_shard_checkpoint_age_seconds{shard="0"}
        values: 0+60x140
      - series: sketchd_shard_unsaved_deltas{shard="0"}
        values: 0x140
      - series: sketchd_shard_checkpoint_age_seconds{shard="1"}
        values: 0+60x140
      - series: sketchd_shard_unsaved_deltas{shard="1"}
        values: 0+9x140
    alert_rule_test:
      - { alertname: SketchdCheckpointOverdue, eval_time: 119m, exp_alerts: [] }
      - alertname: SketchdCheckpointOverdue
        eval_time: 140m
        exp_alerts:
          - exp_labels: { severity: warning, shard: "1" }
            exp_annotations:
              summary: Shard 1 has deltas, and no checkpoint for two hours.
              runbook_url: docs/guides/monitoring.md#sketchdcheckpointoverdue

  - name: a short stall passes, and one merger that stays behind does not
    interval: 1m
    input_series:
      - series: sketchd_freshness_seconds{instance="a",sketch="visitors"}
        values: 0.5x30
      - series: sketchd_freshness_seconds{instance="b",sketch="visitors"}
        values: 0+60x4 0.5x10 60+60x15
    alert_rule_test:
      - { alertname: SketchdAnswersStale, eval_time: 8m, exp_alerts: [] }
      - alertname: SketchdAnswersStale
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: critical, sketch: visitors }
            exp_annotations:
              summary: Answers of sketch visitors are over two minutes behind.
              runbook_url: docs/guides/monitoring.md#sketchdanswersstale

  - name: a long backfill that gains is well, and one that does not is stuck
    interval: 1m
    input_series:
      - series: sketchd_catching_up{sketch="gaining"}
        values: 1x40
      - series: sketchd_lag_offsets{sketch="gaining"}
        values: 9000-100x40
      - series: sketchd_catching_up{sketch="stuck"}
        values: 1x40
      - series: sketchd_lag_offsets{sketch="stuck"}
        values: 9000x40
    alert_rule_test:
      - { alertname: SketchdCatchUpStuck, eval_time: 14m, exp_alerts: [] }
      - alertname: SketchdCatchUpStuck
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, sketch: stuck }
            exp_annotations:
              summary: New sketch stuck is not catching up with its topic.
              runbook_url: docs/guides/monitoring.md#sketchdcatchupstuck

  - name: a gap alerts for an hour, even if no merger was scraped before it
    interval: 1m
    input_series:
      - series: sketchd_gap_timestamp_seconds{sketch="visitors"}
        values: _x10 590x70
    alert_rule_test:
      - alertname: SketchdEventsLost
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, sketch: visitors }
            exp_annotations:
              summary: Sketch visitors has lost events.
              runbook_url: docs/guides/monitoring.md#sketchdeventslost
      - { alertname: SketchdEventsLost, eval_time: 75m, exp_alerts: [] }

  - name: 2% pass, as does a stray reject; 6% do not, however many sketches see the rest
    interval: 1m
    input_series:
      - series: sketchd_events_total{source="fine",outcome="rejected"}
        values: 0+20x30
      - series: sketchd_events_total{source="fine",sketch="a",outcome="filtered"}
        values: 0+980x30
      - series: sketchd_events_total{source="quiet",outcome="rejected"}
        values: 0+0.2x30
      - series: sketchd_events_total{source="quiet",sketch="b",outcome="added"}
        values: 0x30
      - series: sketchd_events_total{source="clicks",outcome="rejected"}
        values: 0+60x30
      - series: sketchd_events_total{source="clicks",sketch="c",outcome="added"}
        values: 0+940x30
      - series: sketchd_events_total{source="clicks",sketch="d",outcome="added"}
        values: 0+940x30
    alert_rule_test:
      - alertname: SketchdEventsRejected
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, source: clicks }
            exp_annotations:
              summary: Over 5% of the events of source clicks are rejected.
              runbook_url: docs/guides/monitoring.md#sketchdeventsrejected

  - name: a key that few events have is well, and one that none has any more is not
    interval: 1m
    input_series:
      - series: sketchd_events_total{sketch="rare",outcome="missingKey"}
        values: 0+100x60
      - series: sketchd_events_total{sketch="rare",outcome="added"}
        values: 0+1x60
      - series: sketchd_events_total{sketch="renamed",outcome="missingKey"}
        values: 0x10 100+100x50
      - series: sketchd_events_total{sketch="renamed",outcome="added"}
        values: 0+100x10 1000x50
    alert_rule_test:
      - { alertname: SketchdKeysMissing, eval_time: 30m, exp_alerts: [] }
      - alertname: SketchdKeysMissing
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: warning, sketch: renamed }
            exp_annotations:
              summary: Sketch renamed gets events, and finds a key in none.
              runbook_url: docs/guides/monitoring.md#sketchdkeysmissing

  - name: only past its errorRate
    interval: 1m
    input_series:
      - series: sketchd_bloom_fill_ratio{sketch="seen"}
        values: 0.9x20 1.2x20
    alert_rule_test:
      - { alertname: SketchdBloomOverfull, eval_time: 20m, exp_alerts: [] }
      - alertname: SketchdBloomOverfull
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, sketch: seen }
            exp_annotations:
              summary: Sketch seen gives more false positives than its errorRate.
              runbook_url: docs/guides/monitoring.md#sketchdbloomoverfull

  - name: callers' mistakes and a short hand-over pass, and lasting refusals do not
    interval: 1m
    input_series:
      - series: sketchd_http_request_duration_seconds_count{status="200"}
        values: 0+100x40
      - series: sketchd_http_request_duration_seconds_count{status="400"}
        values: 0+100x40
      - series: sketchd_http_request_duration_seconds_count{status="503"}
        values: 0x5 200x14 250+50x20
    alert_rule_test:
      - { alertname: SketchdRequestsFailing, eval_time: 17m, exp_alerts: [] }
      - alertname: SketchdRequestsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Over 5% of the requests to the API fail.
              runbook_url: docs/guides/monitoring.md#sketchdrequestsfailing

  - name: slow counts alert, and slow exports do not
    interval: 1m
    input_series:
      - series: sketchd_http_request_duration_seconds_bucket{route="/v1/sketches/:name/count",status="200",le="2.5"}
        values: 0+99x20 2030+50x25
      - series: sketchd_http_request_duration_seconds_bucket{route="/v1/sketches/:name/count",status="200",le="5"}
        values: 0+100x46
      - series: sketchd_http_request_duration_seconds_bucket{route="/v1/sketches/:name/count",status="200",le="+Inf"}
        values: 0+100x46
      - series: sketchd_http_request_duration_seconds_bucket{route="/v1/sketches/:name/export",status="200",le="2.5"}
        values: 0x46
      - series: sketchd_http_request_duration_seconds_bucket{route="/v1/sketches/:name/export",status="200",le="5"}
        values: 0+1x46
      - series: sketchd_http_request_duration_seconds_bucket{route="/v1/sketches/:name/export",status="200",le="+Inf"}
        values: 0+1x46
    alert_rule_test:
      - { alertname: SketchdQuestionsSlow, eval_time: 20m, exp_alerts: [] }
      - alertname: SketchdQuestionsSlow
        eval_time: 45m
        exp_alerts:
          - exp_labels: { severity: warning, route: "/v1/sketches/:name/count" }
            exp_annotations:
              summary: Over a tenth of the answers of /v1/sketches/:name/count take over 2.5 s.
              runbook_url: docs/guides/monitoring.md#sketchdquestionsslow

  - name: a dead peer alerts once for all sketches
    interval: 1m
    input_series:
      - series: sketchd_peer_lag_seconds{peer="us",sketch="seen"}
        values: 3x10 60+60x20
      - series: sketchd_peer_lag_seconds{peer="us",sketch="visitors"}
        values: 3x10 60+60x20
    alert_rule_test:
      - { alertname: SketchdPeerBehind, eval_time: 20m, exp_alerts: [] }
      - alertname: SketchdPeerBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, peer: us }
            exp_annotations:
              summary: The copy of region us is over five minutes behind.
              runbook_url: docs/guides/monitoring.md#sketchdpeerbehind

  - name: a shard that nobody takes, and a stage whose last process is gone
    interval: 1m
    input_series:
      - series: sketchd_dedupe_shards{dedupe="clicks"}
        values: 2x30
      - series: sketchd_dedupe_lag_seconds{dedupe="clicks",shard="0"}
        values: 1x30
      - series: sketchd_dedupe_lag_seconds{dedupe="clicks",shard="1"}
        values: 1x5 stale _x7 1x16
      - series: sketchd_dedupe_shards{dedupe="orders"}
        values: 1x15 stale
      - series: sketchd_dedupe_lag_seconds{dedupe="orders",shard="0"}
        values: 1x15 stale
    alert_rule_test:
      - { alertname: SketchdDedupeShardsUnowned, eval_time: 5m, exp_alerts: [] }
      - alertname: SketchdDedupeShardsUnowned
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, dedupe: clicks }
            exp_annotations:
              summary: Some shards of dedupe stage clicks have no process.
              runbook_url: docs/guides/monitoring.md#sketchddedupeshardsunowned
      - alertname: SketchdDedupeShardsUnowned
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: critical, dedupe: orders }
            exp_annotations:
              summary: Some shards of dedupe stage orders have no process.
              runbook_url: docs/guides/monitoring.md#sketchddedupeshardsunowned

  - name: one shard is stuck
    interval: 1m
    input_series:
      - series: sketchd_dedupe_lag_seconds{dedupe="clicks",shard="0"}
        values: 59x30
      - series: sketchd_dedupe_lag_seconds{dedupe="clicks",shard="1"}
        values: 59x10 60+60x20
    alert_rule_test:
      - { alertname: SketchdDedupeOutputBehind, eval_time: 15m, exp_alerts: [] }
      - alertname: SketchdDedupeOutputBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: critical, dedupe: clicks }
            exp_annotations:
              summary: The output of dedupe stage clicks is over five minutes behind.
              runbook_url: docs/guides/monitoring.md#sketchddedupeoutputbehind

  - name: a backlog that shrinks is well, and one that stays is not
    interval: 1m
    input_series:
      - series: sketchd_dedupe_lag_offsets{dedupe="clicks",region="eu"}
        values: 9000-100x40
      - series: sketchd_dedupe_lag_offsets{dedupe="clicks",region="us"}
        values: 0x20 5x20
    alert_rule_test:
      - { alertname: SketchdDedupeInputBehind, eval_time: 20m, exp_alerts: [] }
      - alertname: SketchdDedupeInputBehind
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, dedupe: clicks, region: us }
            exp_annotations:
              summary: Dedupe stage clicks is not keeping up with its source in us.
              runbook_url: docs/guides/monitoring.md#sketchddedupeinputbehind

  - name: the first event after a quiet day passes, and a dead peer does not
    interval: 1m
    input_series:
      - series: sketchd_dedupe_expiry_lag_seconds{dedupe="clicks",shard="0"}
        values: 0 86400 0x18 60+60x40
    alert_rule_test:
      - { alertname: SketchdDedupeExpiryHeld, eval_time: 17m, exp_alerts: [] }
      - alertname: SketchdDedupeExpiryHeld
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: warning, dedupe: clicks }
            exp_annotations:
              summary: A slow or dead input keeps the ids of dedupe stage clicks from expiring.
              runbook_url: docs/guides/monitoring.md#sketchddedupeexpiryheld

  - name: a loss alerts for an hour, also one from before the first scrape
    interval: 1m
    input_series:
      - series: sketchd_dedupe_events_total{dedupe="clicks",outcome="lost"}
        values: 7x150
      - series: sketchd_dedupe_events_total{dedupe="orders",outcome="lost"}
        values: 0x70 7x80
    alert_rule_test:
      - alertname: SketchdDedupeEventsLost
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, dedupe: clicks }
            exp_annotations:
              summary: Kafka deleted events before dedupe stage clicks had read them.
              runbook_url: docs/guides/monitoring.md#sketchddedupeeventslost
      - { alertname: SketchdDedupeEventsLost, eval_time: 65m, exp_alerts: [] }
      - alertname: SketchdDedupeEventsLost
        eval_time: 80m
        exp_alerts:
          - exp_labels: { severity: critical, dedupe: orders }
            exp_annotations:
              summary: Kafka deleted events before dedupe stage orders had read them.
              runbook_url: docs/guides/monitoring.md#sketchddedupeeventslost
      - { alertname: SketchdDedupeEventsLost, eval_time: 140m, exp_alerts: [] }

  - name: an output that is stuck or has no owner alerts, and one that moves does not
    interval: 1m
    input_series:
      - series: sketchd_output_lag_seconds{output="daily",instance="a"}
        values: 0+60x20
      - series: sketchd_output_lag_seconds{output="daily",instance="b"}
        values: 0x20
      - series: sketchd_output_owned{output="daily",instance="a"}
        values: 1x5 0x15
      - series: sketchd_output_owned{output="daily",instance="b"}
        values: 0x7 1x13
      - series: sketchd_output_owned{output="stuffing",instance="a"}
        values: 0x20
    alert_rule_test:
      - { alertname: SketchdOutputBehind, eval_time: 9m, exp_alerts: [] }
      - alertname: SketchdOutputBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, output: daily }
            exp_annotations:
              summary: Output daily is over five minutes behind.
              runbook_url: docs/guides/monitoring.md#sketchdoutputbehind
      - alertname: SketchdOutputUnowned
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, output: stuffing }
            exp_annotations:
              summary: No query process runs output stuffing.
              runbook_url: docs/guides/monitoring.md#sketchdoutputunowned
