package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/fermata-go/fermata"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/tracing"
)

// telemetry is all that watches the service.
type telemetry struct {
	*fermata.Fermata
	meters *sdkmetric.MeterProvider // nil if metrics have no backend
}

// startTelemetry follows the OTEL_* variables, of which the SDK itself reads the sampler's.
func startTelemetry(ctx context.Context, c config) (t telemetry, err error) {
	// Processes that shared an instance id would overwrite each other's series.
	service, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(semconv.ServiceName("ledger"), semconv.ServiceInstanceID(rand.Text())), resource.WithFromEnv())
	if err != nil {
		return t, err
	}
	sdk := []sdktrace.TracerProviderOption{sdktrace.WithResource(service)}
	if hasBackend("TRACES") {
		exporter, err := autoexport.NewSpanExporter(ctx)
		if err != nil {
			return t, fmt.Errorf("exporting traces: %w", err)
		}
		sdk = append(sdk, sdktrace.WithBatcher(exporter))
	}
	if hasBackend("METRICS") {
		reader, err := autoexport.NewMetricReader(ctx)
		if err != nil {
			return t, fmt.Errorf("exporting metrics: %w", err)
		}
		t.meters = sdkmetric.NewMeterProvider(sdkmetric.WithResource(service), sdkmetric.WithReader(reader))
		otel.SetMeterProvider(t.meters)
	}
	otel.SetTextMapPropagator(autoprop.NewTextMapPropagator())
	t.Fermata, err = fermata.Start(ctx, append(c.fermataOptions(), fermata.WithSDK(sdk...))...)
	return t, err
}

// fermataOptions carries the flags out.
func (c config) fermataOptions() []fermata.Option {
	options := []fermata.Option{
		fermata.WithRecording(recording.WithSettings(c.recordSettings)),
		fermata.WithTracing(tracing.WithSettings(c.traceSettings)),
	}
	if c.recordDir != "" {
		options = append(options, fermata.WithRecording(recording.WithDir(c.recordDir)))
	}
	if !c.trace {
		options = append(options, fermata.WithMeterProvider(noop.NewMeterProvider()))
	}
	return options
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

// close only warns of what it loses, since a backend that is down is not the ledger's failure.
func (t telemetry) close(timeout time.Duration) {
	steps := []func(context.Context) error{t.Shutdown}
	if t.meters != nil {
		steps = append(steps, t.meters.Shutdown)
	}
	for _, step := range steps {
		if err := within(timeout, step); err != nil {
			slog.Warn("telemetry was lost", "error", err)
		}
	}
}
