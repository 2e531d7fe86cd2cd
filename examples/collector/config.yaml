# A Collector for services that use Fermata. README.md lists the variables.
#
#   otlp ─┬─ tail_sampling ── your trace backend
#         ├─ span_metrics ─┐
#         └─ metrics ──────┴─ prometheus

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC_ADDR:-127.0.0.1:4317}
      http:
        endpoint: ${env:COLLECTOR_HTTP_ADDR:-127.0.0.1:4318}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024

  # A trace is kept if any policy wants it. Sampling does not follow links, so a request
  # and the stop that held it are each judged alone.
  tail_sampling:
    # A pause's span can come a second after its request's, and then miss an SDK's 5 s batch.
    decision_wait: ${env:COLLECTOR_DECISION_WAIT:-10s}
    # At least traces per second times decision_wait, or traces are dropped undecided.
    num_traces: 100000
    decision_cache:
      sampled_cache_size: 100000 # so that a late span still joins a trace that was kept
    policies:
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
  prometheus:
    endpoint: ${env:COLLECTOR_PROMETHEUS_ADDR:-127.0.0.1:8889}

service:
  pipelines:
    traces/sampled:
      receivers: [otlp]
      processors: [memory_limiter, tail_sampling]
      exporters: [otlp_http]
    # Span metrics see every span, or they would count only the slow ones.
    traces/all:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [span_metrics]
    metrics:
      receivers: [otlp, span_metrics]
      processors: [memory_limiter]
      exporters: [prometheus]
