package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strconv"
	"strings"

	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/fermata-go/fermata/tracing"
)

// startProviders sets OpenTelemetry's globals up as the OTEL_* variables say. With no
// backend requests still get spans, so that a recording can tell them apart.
func (t *telemetry) startProviders(ctx context.Context) error {
	// Processes that shared an instance id would overwrite each other's series.
	service, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(semconv.ServiceName("ledger"), semconv.ServiceInstanceID(rand.Text())), resource.WithFromEnv())
	if err != nil {
		return err
	}
	base, err := baseSampler()
	if err != nil {
		return err
	}
	t.tracers = sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithSampler(tracing.Sampler(base)))
	if hasBackend("TRACES") {
		exporter, err := autoexport.NewSpanExporter(ctx)
		if err != nil {
			return fmt.Errorf("exporting traces: %w", err)
		}
		t.tracers.RegisterSpanProcessor(sdktrace.NewBatchSpanProcessor(exporter))
	}
	if hasBackend("METRICS") {
		reader, err := autoexport.NewMetricReader(ctx)
		if err != nil {
			return fmt.Errorf("exporting metrics: %w", err)
		}
		t.meters = sdkmetric.NewMeterProvider(sdkmetric.WithResource(service), sdkmetric.WithReader(reader))
		otel.SetMeterProvider(t.meters)
	}
	otel.SetTracerProvider(t.tracers)
	otel.SetTextMapPropagator(autoprop.NewTextMapPropagator())
	return nil
}

// hasBackend reports whether the environment says where a signal goes. Left to itself,
// autoexport would assume a Collector on this machine, and log each failure to reach it.
func hasBackend(signal string) bool {
	return !strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") && cmp.Or(
		os.Getenv("OTEL_"+signal+"_EXPORTER"),
		os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT"),
		os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"),
	) != ""
}

// baseSampler reads OTEL_TRACES_SAMPLER. The SDK does so only when it is given no sampler,
// and does not hand out the result for tracing.Sampler to wrap.
func baseSampler() (sdktrace.Sampler, error) {
	name := cmp.Or(os.Getenv("OTEL_TRACES_SAMPLER"), "parentbased_always_on")
	kind, parentBased := strings.CutPrefix(strings.ToLower(name), "parentbased_")
	var sampler sdktrace.Sampler
	switch kind {
	case "always_on":
		sampler = sdktrace.AlwaysSample()
	case "always_off":
		sampler = sdktrace.NeverSample()
	case "traceidratio":
		arg := cmp.Or(os.Getenv("OTEL_TRACES_SAMPLER_ARG"), "1")
		ratio, err := strconv.ParseFloat(arg, 64)
		if valid := err == nil && ratio >= 0 && ratio <= 1; !valid {
			return nil, fmt.Errorf("OTEL_TRACES_SAMPLER_ARG is %q; want a ratio from 0 to 1", arg)
		}
		sampler = sdktrace.TraceIDRatioBased(ratio)
	default:
		return nil, fmt.Errorf("OTEL_TRACES_SAMPLER is %q; want always_on, always_off or traceidratio, with or without parentbased_", name)
	}
	if parentBased {
		sampler = sdktrace.ParentBased(sampler)
	}
	return sampler, nil
}
