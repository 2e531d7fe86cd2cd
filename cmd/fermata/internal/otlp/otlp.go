// Package otlp picks the OTLP exporter that the standard variables ask for.
package otlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// variable returns the setting for traces, or else the one for all signals.
func variable(name string) string {
	return strings.TrimSpace(cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name)))
}

// NewExporter returns a span exporter set up by the OTEL_EXPORTER_OTLP_* variables. An
// export succeeds only if an OTLP receiver has answered it.
func NewExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	// The exporters would only log such a mistake, and send to their default instead.
	if endpoint := variable("ENDPOINT"); endpoint != "" {
		if u, err := url.Parse(endpoint); err != nil || u.Host == "" && u.Scheme != "unix" {
			return nil, errors.New("the OTLP endpoint is not a URL; write it as http://HOST:4318")
		}
	}
	switch protocol := strings.ToLower(variable("PROTOCOL")); protocol {
	case "", "http/protobuf":
		return newHTTPExporter(ctx, protobufType)
	case "http/json":
		return newHTTPExporter(ctx, jsonType)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("the OTLP protocol is %q; use http/protobuf, http/json or grpc", protocol)
	}
}
