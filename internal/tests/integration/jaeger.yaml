# Jaeger with three ports, all on loopback, and nothing else that listens.
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none
extensions:
  jaeger_storage:
    backends:
      traces:
        memory:
          max_traces: 1000
  jaeger_query:
    storage:
      traces: traces
    http:
      endpoint: ${env:QUERY_HTTP}
    grpc:
      endpoint: 127.0.0.1:0
receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:OTLP_HTTP}
exporters:
  jaeger_storage_exporter:
    trace_storage: traces
