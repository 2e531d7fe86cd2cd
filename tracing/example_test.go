package tracing_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/fermata-go/fermata/safepoint"
	"github.com/fermata-go/fermata/tracing"
)

func Example() {
	ctx := context.Background()
	spans := tracetest.NewSpanRecorder() // a service has an exporter here
	bridge, err := tracing.Start(tracing.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))))
	if err != nil {
		log.Fatal(err)
	}

	_ = safepoint.New().StopTheWorld(ctx, "checkpoint", func(context.Context) error { return nil })

	if err := bridge.Close(ctx); err != nil {
		log.Fatal(err)
	}
	for _, span := range spans.Started() {
		fmt.Println(span.Name())
	}
	// Output:
	// safepoint checkpoint
	// safepoint.begin
	// safepoint.sync
	// vm.operation checkpoint
	// safepoint.end
}
