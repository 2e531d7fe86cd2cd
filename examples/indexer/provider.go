package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// newProvider returns a provider that gives its spans to the processor, and also exports
// them if the environment names an OTLP endpoint.
func newProvider(ctx context.Context, spans sdktrace.SpanProcessor) (*sdktrace.TracerProvider, error) {
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "indexer")), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	options := []sdktrace.TracerProviderOption{sdktrace.WithSpanProcessor(spans), sdktrace.WithResource(service)}
	if otlpVariable("ENDPOINT") != "" {
		exporter, err := newExporter(ctx)
		if err != nil {
			return nil, err
		}
		options = append(options, sdktrace.WithBatcher(exporter))
	}
	return sdktrace.NewTracerProvider(options...), nil
}

// newExporter returns the exporter that the OTEL_EXPORTER_OTLP_* variables ask for.
func newExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	// The exporters would only log this mistake, and send to their default endpoint.
	endpoint, err := url.Parse(otlpVariable("ENDPOINT"))
	if err != nil || endpoint.Host == "" && endpoint.Scheme != "unix" {
		return nil, errors.New("the OTLP endpoint is not a URL; write it as http://HOST:4318")
	}
	switch protocol := strings.ToLower(otlpVariable("PROTOCOL")); protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("the OTLP protocol is %q; use http/protobuf or grpc", protocol)
	}
}

// otlpVariable returns the setting for traces, or else the one for all signals.
func otlpVariable(name string) string {
	return strings.TrimSpace(cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name)))
}
