# Run with: promtool test rules alerts_test.yaml
#
# A sample is a minute. In values, "1x9" is ten samples of 1, "0+2x9" is ten that rise by 2,
# "stale" is a failed scrape and "_x9" is nine minutes without a sample.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a stall that begins its series fires for ten minutes
    interval: 1m
    input_series:
      - series: 'fermata_stalls_total{job="s", instance="a", fermata_operation="op"}'
        values: _x20 1x60
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[19m]))
        eval_time: 19m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FermataStall"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 29m
        exp_samples:
          - {labels: '{alertname="FermataStall"}', value: 1}
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[48m]))
        eval_time: 80m
        exp_samples: []

  - name: a count of 0 is no stall
    interval: 1m
    input_series:
      - series: 'fermata_stalls_total{job="s", instance="a", fermata_operation="op"}'
        values: _x5 0x24 1x30
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[29m]))
        eval_time: 29m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="FermataStall"}', value: 1}
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[18m]))
        eval_time: 60m
        exp_samples: []

  - name: gaps of two minutes, half an hour and two days bring no old stall back
    interval: 1m
    input_series:
      - series: 'fermata_stalls_total{job="s", instance="a", fermata_operation="op"}'
        values: 1x29 stale _ 1x29 stale _x29 1x29 _x2880 1x29
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[3018m]))
        eval_time: 3030m
        exp_samples: []

  - name: a stall during a gap fires after it
    interval: 1m
    input_series:
      - series: 'fermata_stalls_total{job="s", instance="a", fermata_operation="op"}'
        values: 1x29 stale _x29 2x29
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[47m]))
        eval_time: 59m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="FermataStall"}', value: 1}
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[17m]))
        eval_time: 89m
        exp_samples: []

  - name: a restart is no stall, and the first stall after it is one
    interval: 1m
    input_series:
      - series: 'fermata_stalls_total{job="s", instance="a", fermata_operation="op"}'
        values: 1x29 0x2 1x29 0x29
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[20m]))
        eval_time: 32m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples:
          - {labels: '{alertname="FermataStall"}', value: 1}
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[47m]))
        eval_time: 92m
        exp_samples: []

  - name: a stall at once after a restart fires
    interval: 1m
    input_series:
      - series: 'fermata_stalls_total{job="s", instance="a", fermata_operation="op"}'
        values: 3x29 stale _x19 1x29
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[37m]))
        eval_time: 49m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="FermataStall"}', value: 1}
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[17m]))
        eval_time: 79m
        exp_samples: []

  - name: a stall just before the process dies fires for ten minutes
    interval: 1m
    input_series:
      - series: 'fermata_stalls_total{job="s", instance="a", fermata_operation="op"}'
        values: 0x19 1 stale
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 29m
        exp_samples:
          - {labels: '{alertname="FermataStall"}', value: 1}
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[28m]))
        eval_time: 60m
        exp_samples: []

  - name: slow runs every ten minutes fire until one is quick
    interval: 1m
    input_series:
      - series: 'fermata_safepoint_begin_duration_seconds_count{job="s", instance="a", fermata_operation="op"}'
        values: 1x9 2x9 3x9 4x9 5x9 6x9 7x9 8x9
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="+Inf"}'
        values: 1x9 2x9 3x9 4x9 5x9 6x9 7x9 8x9
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="0.1"}'
        values: 0x59 1x9 2x9
      - series: 'fermata_worker_pause_duration_seconds_count{job="s", instance="a", fermata_operation="op"}'
        values: 1x9 2x9 3x9 4x9 5x9 6x9 7x9 8x9
      - series: 'fermata_worker_pause_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="+Inf"}'
        values: 1x9 2x9 3x9 4x9 5x9 6x9 7x9 8x9
      - series: 'fermata_worker_pause_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="0.05"}'
        values: 0x59 1x9 2x9
      - series: 'fermata_task_queue_duration_seconds_count{job="s", instance="a"}'
        values: 1x9 2x9 3x9 4x9 5x9 6x9 7x9 8x9
      - series: 'fermata_task_queue_duration_seconds_bucket{job="s", instance="a", le="+Inf"}'
        values: 1x9 2x9 3x9 4x9 5x9 6x9 7x9 8x9
      - series: 'fermata_task_queue_duration_seconds_bucket{job="s", instance="a", le="0.1"}'
        values: 0x59 1x9 2x9
      - series: 'fermata_safepoint_attempts_total{job="s", instance="a", fermata_operation="op"}'
        values: 4x9 8x9 12x9 16x9 20x9 24x9 25x9 26x9
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[14m]))
        eval_time: 14m
        exp_samples: []
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[18m]))
        eval_time: 79m
        exp_samples: []
      - expr: sum by (alertname) (count_over_time(ALERTS{alertstate="firing"}[44m30s])) # at every minute
        eval_time: 59m
        exp_samples:
          - {labels: '{alertname="FermataLongPauses"}', value: 45}
          - {labels: '{alertname="FermataLongQueue"}', value: 45}
          - {labels: '{alertname="FermataRepeatedAttempts"}', value: 45}
          - {labels: '{alertname="FermataSlowToStop"}', value: 45}

  - name: slow hourly runs fire from the first, and across a gap in scraping
    interval: 1m
    input_series:
      - series: 'fermata_safepoint_begin_duration_seconds_count{job="s", instance="a", fermata_operation="op"}'
        values: 1x59 2x19 stale _x19 2x19 3x59
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="+Inf"}'
        values: 1x59 2x19 stale _x19 2x19 3x59
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="0.1"}'
        values: 0x79 stale _x19 0x79
      - series: 'fermata_worker_pause_duration_seconds_count{job="s", instance="a", fermata_operation="op"}'
        values: 1x59 2x19 stale _x19 2x19 3x59
      - series: 'fermata_worker_pause_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="+Inf"}'
        values: 1x59 2x19 stale _x19 2x19 3x59
      - series: 'fermata_worker_pause_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="0.05"}'
        values: 0x79 stale _x19 0x79
      - series: 'fermata_task_queue_duration_seconds_count{job="s", instance="a"}'
        values: 1x59 2x19 stale _x19 2x19 3x59
      - series: 'fermata_task_queue_duration_seconds_bucket{job="s", instance="a", le="+Inf"}'
        values: 1x59 2x19 stale _x19 2x19 3x59
      - series: 'fermata_task_queue_duration_seconds_bucket{job="s", instance="a", le="0.1"}'
        values: 0x79 stale _x19 0x79
      - series: 'fermata_safepoint_attempts_total{job="s", instance="a", fermata_operation="op"}'
        values: 4x59 8x19 stale _x19 8x19 12x59
    promql_expr_test:
      - expr: sum by (alertname) (count_over_time(ALERTS{alertstate="firing"}[164m30s])) # at every minute
        eval_time: 179m
        exp_samples:
          - {labels: '{alertname="FermataLongPauses"}', value: 165}
          - {labels: '{alertname="FermataLongQueue"}', value: 165}
          - {labels: '{alertname="FermataRepeatedAttempts"}', value: 165}
          - {labels: '{alertname="FermataSlowToStop"}', value: 165}

  - name: quick runs never fire, through a gap and a restart
    interval: 1m
    input_series:
      - series: 'fermata_safepoint_begin_duration_seconds_count{job="s", instance="a", fermata_operation="op"}'
        values: 1+6x29 stale _x19 300+6x29 1+6x29
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="+Inf"}'
        values: 1+6x29 stale _x19 300+6x29 1+6x29
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="0.1"}'
        values: 1+6x29 stale _x19 300+6x29 1+6x29
      - series: 'fermata_worker_pause_duration_seconds_count{job="s", instance="a", fermata_operation="op"}'
        values: 1+6x29 stale _x19 300+6x29 1+6x29
      - series: 'fermata_worker_pause_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="+Inf"}'
        values: 1+6x29 stale _x19 300+6x29 1+6x29
      - series: 'fermata_worker_pause_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="0.05"}'
        values: 1+6x29 stale _x19 300+6x29 1+6x29
      - series: 'fermata_task_queue_duration_seconds_count{job="s", instance="a"}'
        values: 1+6x29 stale _x19 300+6x29 1+6x29
      - series: 'fermata_task_queue_duration_seconds_bucket{job="s", instance="a", le="+Inf"}'
        values: 1+6x29 stale _x19 300+6x29 1+6x29
      - series: 'fermata_task_queue_duration_seconds_bucket{job="s", instance="a", le="0.1"}'
        values: 1+6x29 stale _x19 300+6x29 1+6x29
      - series: 'fermata_safepoint_attempts_total{job="s", instance="a", fermata_operation="op"}'
        values: 1+6x29 stale _x19 300+6x29 1+6x29
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[110m]))
        eval_time: 110m
        exp_samples: []

  - name: one slow stop among frequent ones does not fire, then or after a gap
    interval: 1m
    input_series:
      - series: 'fermata_safepoint_begin_duration_seconds_count{job="s", instance="a", fermata_operation="op"}'
        values: 1+6x59 stale _x19 481+6x39
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="+Inf"}'
        values: 1+6x59 stale _x19 481+6x39
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="0.1"}'
        values: 1+6x19 120+6x39 stale _x19 480+6x39
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[120m]))
        eval_time: 120m
        exp_samples: []

  - name: one slow stop among those ten minutes apart does not fire
    interval: 1m
    input_series:
      - series: 'fermata_safepoint_begin_duration_seconds_count{job="s", instance="a", fermata_operation="op"}'
        values: 1x9 2x9 3x9 4x9 5x9 6x9
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="+Inf"}'
        values: 1x9 2x9 3x9 4x9 5x9 6x9
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="0.1"}'
        values: 1x9 2x9 2x9 3x9 4x9 5x9
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[60m]))
        eval_time: 60m
        exp_samples: []

  - name: frequent stops that turn slow fire, also after a restart
    interval: 1m
    input_series:
      - series: 'fermata_safepoint_begin_duration_seconds_count{job="s", instance="a", fermata_operation="op"}'
        values: 1000+6x19 1+6x39
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="+Inf"}'
        values: 1000+6x19 1+6x39
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="0.1"}'
        values: 1000+6x19 0x39
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[34m]))
        eval_time: 34m
        exp_samples: []
      - expr: sum by (alertname) (count_over_time(ALERTS{alertstate="firing"}[24m30s])) # at every minute
        eval_time: 59m
        exp_samples:
          - {labels: '{alertname="FermataSlowToStop"}', value: 25}

  - name: a quick instance does not hide a slow one
    interval: 1m
    input_series:
      - series: 'fermata_safepoint_begin_duration_seconds_count{job="s", instance="a", fermata_operation="op"}'
        values: 1x9 2x9 3x9 4x9 5x9 6x9
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="+Inf"}'
        values: 1x9 2x9 3x9 4x9 5x9 6x9
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="0.1"}'
        values: 0x59
      - series: 'fermata_safepoint_begin_duration_seconds_count{job="s", instance="b", fermata_operation="op"}'
        values: 1+900x59
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="b", fermata_operation="op", le="+Inf"}'
        values: 1+900x59
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="b", fermata_operation="op", le="0.1"}'
        values: 1+900x59
    promql_expr_test:
      - expr: sum by (alertname) (count_over_time(ALERTS{alertstate="firing"}[44m30s])) # at every minute
        eval_time: 59m
        exp_samples:
          - {labels: '{alertname="FermataSlowToStop"}', value: 45}

  - name: an instance that is gone stops firing
    interval: 1m
    input_series:
      - series: 'fermata_safepoint_begin_duration_seconds_count{job="s", instance="a", fermata_operation="op"}'
        values: 1x29 stale
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="+Inf"}'
        values: 1x29 stale
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="0.1"}'
        values: 0x29 stale
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 29m
        exp_samples:
          - {labels: '{alertname="FermataSlowToStop"}', value: 1}
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[29m]))
        eval_time: 90m
        exp_samples: []

  - name: a daily run fires for two hours
    interval: 1m
    input_series:
      - series: 'fermata_safepoint_begin_duration_seconds_count{job="s", instance="a", fermata_operation="op"}'
        values: 1x199
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="+Inf"}'
        values: 1x199
      - series: 'fermata_safepoint_begin_duration_seconds_bucket{job="s", instance="a", fermata_operation="op", le="0.1"}'
        values: 0x199
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[72m]))
        eval_time: 199m
        exp_samples: []
      - expr: sum by (alertname) (count_over_time(ALERTS{alertstate="firing"}[105m30s])) # at every minute
        eval_time: 120m
        exp_samples:
          - {labels: '{alertname="FermataSlowToStop"}', value: 106}

  - name: a level that stays up fires across a gap, until it is 0
    interval: 1m
    input_series:
      - series: 'fermata_slot_loan_count{job="s", instance="a"}'
        values: 0x4 1x24 stale _x17 1x29 0x9
      - series: 'fermata_quiesce_pending{job="s", instance="a"}'
        values: 0x4 1x24 stale _x17 1x29 0x9
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[14m]))
        eval_time: 14m
        exp_samples: []
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[9m]))
        eval_time: 87m
        exp_samples: []
      - expr: sum by (alertname) (count_over_time(ALERTS{alertstate="firing"}[62m30s])) # at every minute
        eval_time: 77m
        exp_samples:
          - {labels: '{alertname="FermataGracePeriodsPileUp"}', value: 63}
          - {labels: '{alertname="FermataStuckTasks"}', value: 63}

  - name: a level that is up only at the edges of gaps does not fire
    interval: 1m
    input_series:
      - series: 'fermata_slot_loan_count{job="s", instance="a"}'
        values: 1 stale _x19 1 0x9 1 stale _x19
      - series: 'fermata_quiesce_pending{job="s", instance="a"}'
        values: 1 stale _x19 1 0x9 1 stale _x19
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[50m]))
        eval_time: 50m
        exp_samples: []

  - name: hourly losses of spans fire throughout
    interval: 1m
    input_series:
      - series: 'fermata_spans_left_out_total{job="s", instance="a"}'
        values: 0x9 5x59 10x59 15x59
    promql_expr_test:
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[9m]))
        eval_time: 9m
        exp_samples: []
      - expr: sum by (alertname) (count_over_time(ALERTS{alertstate="firing"}[179m30s])) # at every minute
        eval_time: 189m
        exp_samples:
          - {labels: '{alertname="FermataTelemetryLost"}', value: 180}

  - name: lost events fire for an hour, and not again after a gap or a restart
    interval: 1m
    input_series:
      - series: 'fermata_events_lost_total{job="s", instance="a"}'
        values: 7x79 stale _x19 7x19 0x19
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="FermataTelemetryLost"}', value: 1}
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[73m]))
        eval_time: 139m
        exp_samples: []
