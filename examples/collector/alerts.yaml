# Prometheus rules for the endpoint of config.yaml. Scrape it with honor_labels: true,
# so that job and instance name the service and not the Collector.
# Check a change with: promtool test rules alerts_test.yaml
groups:
  - name: fermata
    rules:
      # What each counter gained in five minutes, or across a gap in scraping. A series that
      # is new or has fallen gained its whole value. The function rate would miss a series'
      # first event, and all that happened during a gap.
      - record: fermata:stops:gain5m
        expr: |
          fermata_safepoint_begin_duration_seconds_bucket{le=~"0.1|.Inf"}
            - last_over_time(fermata_safepoint_begin_duration_seconds_bucket{le=~"0.1|.Inf"}[1d] offset 5m) >= 0
            or fermata_safepoint_begin_duration_seconds_bucket{le=~"0.1|.Inf"}
      - record: fermata:pauses:gain5m
        expr: |
          fermata_worker_pause_duration_seconds_bucket{le=~"0.05|.Inf"}
            - last_over_time(fermata_worker_pause_duration_seconds_bucket{le=~"0.05|.Inf"}[1d] offset 5m) >= 0
            or fermata_worker_pause_duration_seconds_bucket{le=~"0.05|.Inf"}
      - record: fermata:queue_waits:gain5m
        expr: |
          fermata_task_queue_duration_seconds_bucket{le=~"0.1|.Inf"}
            - last_over_time(fermata_task_queue_duration_seconds_bucket{le=~"0.1|.Inf"}[1d] offset 5m) >= 0
            or fermata_task_queue_duration_seconds_bucket{le=~"0.1|.Inf"}
      - record: fermata:attempts:gain5m
        expr: |
          fermata_safepoint_attempts_total
            - last_over_time(fermata_safepoint_attempts_total[1d] offset 5m) >= 0
            or fermata_safepoint_attempts_total
      - record: fermata:events_lost:gain5m
        expr: |
          fermata_events_lost_total
            - last_over_time(fermata_events_lost_total[1d] offset 5m) >= 0
            or fermata_events_lost_total
      - record: fermata:spans_left_out:gain5m
        expr: |
          fermata_spans_left_out_total
            - last_over_time(fermata_spans_left_out_total[1d] offset 5m) >= 0
            or fermata_spans_left_out_total

      # These have a value only while there is something to measure, so the last value of a
      # rare operation describes its last run. A threshold is a bucket's edge: change its le
      # here and above.
      - record: fermata:stops:slow_share5m
        expr: |
          1 - sum by (job, instance, fermata_operation) (fermata:stops:gain5m{le="0.1"})
            / (sum by (job, instance, fermata_operation) (fermata:stops:gain5m{le="+Inf"}) > 0)
      - record: fermata:pauses:slow_share5m
        expr: |
          1 - sum by (job, instance, fermata_operation) (fermata:pauses:gain5m{le="0.05"})
            / (sum by (job, instance, fermata_operation) (fermata:pauses:gain5m{le="+Inf"}) > 0)
      - record: fermata:queue_waits:slow_share5m
        expr: |
          1 - sum by (job, instance) (fermata:queue_waits:gain5m{le="0.1"})
            / (sum by (job, instance) (fermata:queue_waits:gain5m{le="+Inf"}) > 0)
      - record: fermata:attempts:per_stop5m
        expr: |
          sum by (job, instance, fermata_operation) (fermata:attempts:gain5m)
            / (sum by (job, instance, fermata_operation) (fermata:stops:gain5m{le="+Inf"}) > 0)

      # A level's least value in ten minutes. One above 0 counts only if both ends were scraped.
      - record: fermata:slot_loans:min10m
        expr: |
          min_over_time(fermata_slot_loan_count[10m]) == 0
            or min_over_time(fermata_slot_loan_count[10m]) and fermata_slot_loan_count and fermata_slot_loan_count offset 10m
      - record: fermata:quiesce_pending:min10m
        expr: |
          min_over_time(fermata_quiesce_pending[10m]) == 0
            or min_over_time(fermata_quiesce_pending[10m]) and fermata_quiesce_pending and fermata_quiesce_pending offset 10m

      # The count rose within ten minutes, or is not what it last was before them, however long ago.
      - alert: FermataStall
        expr: |
          increase(fermata_stalls_total[10m]) > 0
            or (max_over_time(fermata_stalls_total[10m]) > 0
              unless max_over_time(fermata_stalls_total[10m]) == last_over_time(fermata_stalls_total[7d] offset 10m))
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.fermata_operation }} missed its deadline in {{ $labels.job }}"
          description: The failed operation's trace, or the service's log, names the late workers.

      # Each of the next four holds an instance's last value for two hours, which spans an hourly
      # operation, unless the instance has been gone for half an hour.
      - alert: FermataSlowToStop
        expr: |
          max by (job, fermata_operation) (last_over_time(fermata:stops:slow_share5m[2h]) > 0.01
            and on (job, instance) last_over_time(fermata_safepoint_begin_duration_seconds_count[30m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.fermata_operation }} waits over 100 ms for workers in {{ $labels.job }}"
          description: The stack in a safepoint.straggler span shows where a safe point is missing.

      - alert: FermataRepeatedAttempts
        expr: |
          max by (job, fermata_operation) (last_over_time(fermata:attempts:per_stop5m[2h]) > 3
            and on (job, instance) last_over_time(fermata_safepoint_begin_duration_seconds_count[30m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.fermata_operation }} takes over three attempts in {{ $labels.job }}"
          description: Several workers poll rarely, and each attempt holds the others for longer.

      - alert: FermataLongPauses
        expr: |
          max by (job, fermata_operation) (last_over_time(fermata:pauses:slow_share5m[2h]) > 0.01
            and on (job, instance) last_over_time(fermata_worker_pause_duration_seconds_count[30m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.fermata_operation }} holds workers for over 50 ms in {{ $labels.job }}"
          description: If vm.operation is the long span, move work out of the stop's function.

      - alert: FermataLongQueue
        expr: |
          max by (job) (last_over_time(fermata:queue_waits:slow_share5m[2h]) > 0.01
            and on (job, instance) last_over_time(fermata_task_queue_duration_seconds_count[30m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Tasks wait over 100 ms for a run slot in {{ $labels.job }}"

      - alert: FermataStuckTasks
        expr: last_over_time(fermata:slot_loans:min10m[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Tasks block without saying so, or never poll, in {{ $labels.job }}"

      - alert: FermataGracePeriodsPileUp
        expr: last_over_time(fermata:quiesce_pending:min10m[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Grace periods are always pending in {{ $labels.job }}"
          description: PendingQuiesce names the workers that pin them.

      - alert: FermataTelemetryLost
        expr: max_over_time(fermata:events_lost:gain5m[1h]) > 0 or max_over_time(fermata:spans_left_out:gain5m[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.job }} left out events or spans in the last hour"
          description: Metrics are still complete. Raise thresholds, or the span budget and the SDK's queue.
