// A host on OpenTelemetry 1.41, which sends a span over gRPC to a receiver of its own.
package main

import (
	"context"
	"fmt"
	"log"
	"net"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.39.0"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
)

type receiver struct {
	collector.UnimplementedTraceServiceServer
}

func (receiver) Export(_ context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	for _, a := range request.ResourceSpans[0].Resource.Attributes {
		if a.Key == string(semconv.ServiceNameKey) {
			fmt.Println("service:", a.Value.GetStringValue())
		}
	}
	return new(collector.ExportTraceServiceResponse), nil
}

func main() {
	ctx := context.Background()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	server := grpc.NewServer()
	collector.RegisterTraceServiceServer(server, receiver{})
	go server.Serve(listener)

	// Merge fails if the SDK has moved to another version of the conventions.
	service, err := resource.Merge(resource.Default(), resource.NewWithAttributes(semconv.SchemaURL, semconv.ServiceName("host")))
	check(err)
	exporter, err := otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL("http://"+listener.Addr().String()))
	check(err)
	provider := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter), sdktrace.WithResource(service))
	_, span := provider.Tracer("host").Start(ctx, "request")
	span.End()
	check(provider.Shutdown(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
