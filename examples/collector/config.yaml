# A Collector for services that use Fermata. README.md lists the variables.
#
#   otlp ─┬─ tail_sampling ── your trace backend
#         ├─ filter ── span_metrics ─┐
#         └─ metrics ────────────────┴─ prometheus

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC_ADDR:-127.0.0.1:4317}
      http:
        endpoint: ${env:COLLECTOR_HTTP_ADDR:-127.0.0.1:4318}

processors:
  # This is the one bound on the traces held. It refuses new spans, which an SDK then sends
  # again. The sampler and the queue would drop accepted ones, so their bounds are set above it.
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024
  # Higher, so that traces which wait for a dead backend do not shut out the alerts' metrics.
  memory_limiter/metrics:
    check_interval: 1s
    limit_mib: 1536

  # Fermata exports these spans because their requests were slow, failed or paused, though the
  # service's sampler dropped them. Beside a 1% sample, each would weigh a hundred times too much.
  filter/retained:
    error_mode: ignore
    trace_conditions:
      - span.attributes["fermata.retained"] != nil

  # A trace is kept if any policy wants it. Sampling does not follow links, so a request
  # and the stop that held it are each judged alone.
  tail_sampling:
    # A pause's span can come a second after its request's, and then miss an SDK's 5 s batch.
    decision_wait: ${env:COLLECTOR_DECISION_WAIT:-10s}
    num_traces: 2000000 # more than fit in limit_mib
    decision_cache:
      sampled_cache_size: 250000 # so that a late span still joins a trace that was kept
      # Dropped traces are forgotten, so that a long request's late pause is judged afresh.
      # With 0 they would be remembered for as long as num_traces allows.
      non_sampled_cache_size: 1
    policies:
      - name: notable-requests
        type: ottl_condition
        ottl_condition:
          error_mode: ignore
          span:
            - span.attributes["fermata.retained"] != nil
      - name: paused-requests
        type: ottl_condition
        ottl_condition:
          error_mode: ignore
          span:
            - span.name == "worker.pause"
            # A task without a run slot sits a stop out in the queue.
            - span.name == "task.queue" and span.attributes["fermata.safepoint_id"] != nil
      - name: slow-stops-and-waits
        type: boolean_attribute
        boolean_attribute: {key: fermata.slow, value: true}
      - name: errors
        type: status_code
        status_code: {status_codes: [ERROR]}
      - name: baseline
        type: probabilistic
        probabilistic:
          sampling_percentage: ${env:COLLECTOR_BASELINE_PERCENT:-1}

connectors:
  span_metrics:
    histogram:
      unit: s
      explicit:
        buckets: [10us, 100us, 500us, 1ms, 2500us, 5ms, 10ms, 25ms, 50ms, 100ms, 250ms, 1s, 10s]
    # Not fermata.straggler: workers' names may hold ids.
    dimensions:
      - name: fermata.operation
    aggregation_cardinality_limit: 2000
    metrics_expiration: 10m

exporters:
  otlp_http:
    endpoint: ${env:COLLECTOR_BACKEND_URL:-http://127.0.0.1:14318}
    # The sampler hands over a second's traces at once, each as a request of its own.
    sending_queue:
      sizer: bytes
      queue_size: 1073741824 # limit_mib
      batch:
        flush_timeout: 200ms
        min_size: 524288
        max_size: 4000000 # under the 4 MiB that most backends take in one request
  prometheus:
    endpoint: ${env:COLLECTOR_PROMETHEUS_ADDR:-127.0.0.1:8889}

service:
  pipelines:
    traces/sampled:
      receivers: [otlp]
      processors: [memory_limiter, tail_sampling]
      exporters: [otlp_http]
    # Span metrics see what the service's sampler chose, or they would count mostly the slow ones.
    traces/all:
      receivers: [otlp]
      processors: [memory_limiter, filter/retained]
      exporters: [span_metrics]
    metrics:
      receivers: [otlp, span_metrics]
      processors: [memory_limiter/metrics]
      exporters: [prometheus]
