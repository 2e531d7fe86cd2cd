package fermata_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/fermata-go/fermata"
)

func ExampleStart() {
	ctx, exporter := context.Background(), tracetest.NewInMemoryExporter()
	f, err := fermata.Start(ctx, fermata.WithSDK(sdktrace.WithBatcher(exporter), sdktrace.WithSampler(sdktrace.NeverSample())))
	if err != nil {
		log.Fatal(err)
	}
	defer f.Shutdown(ctx) //nolint:errcheck // Flush has said what failed

	// The sampler drops this request, but it fails, so it is exported after all.
	_, span := otel.Tracer("shop").Start(ctx, "POST /orders")
	span.SetStatus(codes.Error, "out of stock")
	span.End()

	if err := f.Flush(ctx); err != nil {
		log.Print(err)
	}
	for _, span := range exporter.GetSpans() {
		fmt.Println(span.Name)
	}
	// Output: POST /orders
}
