package main

import (
	"context"
	"log/slog"
	"sync"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/tracing"
)

// telemetry is all that watches the service. A part that is off is nil.
type telemetry struct {
	tracers  *sdktrace.TracerProvider
	meters   *sdkmetric.MeterProvider
	bridge   *tracing.Bridge
	recorder *recording.Recorder
}

func startTelemetry(ctx context.Context, c config) (*telemetry, error) {
	t := new(telemetry)
	err := t.startProviders(ctx)
	if err == nil && c.trace {
		t.bridge, err = tracing.Start(tracing.WithSettings(c.traceSettings))
	}
	if err == nil && c.record {
		options := []recording.Option{recording.WithSettings(c.recordSettings)}
		if c.recordDir != "" {
			options = append(options, recording.WithDir(c.recordDir))
		}
		t.recorder, err = recording.Start(options...)
	}
	if err != nil {
		t.close(c.shutdownTimeout)
		return nil, err
	}
	return t, nil
}

// close only warns of what it loses, since a backend that is down is not the ledger's failure.
func (t *telemetry) close(timeout time.Duration) {
	finish := func(what string, step func(context.Context) error) {
		if err := within(timeout, step); err != nil {
			slog.Warn("telemetry was lost", "in", what, "error", err)
		}
	}
	if t.recorder != nil {
		finish("recorder", t.recorder.Close)
	}
	if t.bridge != nil {
		finish("bridge", t.bridge.Close) // before the providers, which it still feeds
	}
	var wg sync.WaitGroup
	if t.tracers != nil {
		wg.Go(func() { finish("traces", t.tracers.Shutdown) })
	}
	if t.meters != nil {
		wg.Go(func() { finish("metrics", t.meters.Shutdown) })
	}
	wg.Wait()
}
