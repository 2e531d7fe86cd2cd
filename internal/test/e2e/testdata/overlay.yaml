# Laid over examples/collector/config.yaml. It leaves that file's pipelines as they are,
# and plays the trace backend: what they send there is written to a file.
receivers:
  otlp/backend:
    protocols:
      http:
        endpoint: ${env:BACKEND_ADDR}

connectors:
  span_metrics:
    metrics_flush_interval: 200ms

exporters:
  file:
    path: ${env:BACKEND_FILE}
    flush_interval: 100ms

service:
  telemetry:
    metrics:
      level: none # its fixed port would keep two Collectors from running at once
  pipelines:
    traces/backend:
      receivers: [otlp/backend]
      exporters: [file]
