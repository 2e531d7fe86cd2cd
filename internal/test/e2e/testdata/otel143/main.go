// A host on OpenTelemetry 1.43 that has no exporter, and uses gRPC for itself.
package main

import (
	"fmt"
	"log"

	"go.opentelemetry.io/otel/sdk/resource"
	semconv "go.opentelemetry.io/otel/semconv/v1.40.0"
	"google.golang.org/grpc"
)

func main() {
	grpc.NewServer().Stop()

	// Merge fails if the SDK has moved to another version of the conventions.
	service, err := resource.Merge(resource.Default(), resource.NewWithAttributes(semconv.SchemaURL, semconv.ServiceName("host")))
	if err != nil {
		log.Fatal(err)
	}
	name, _ := service.Set().Value(semconv.ServiceNameKey)
	fmt.Println("service:", name.AsString())
}
