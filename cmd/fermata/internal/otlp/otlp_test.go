package otlp_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fermata-go/fermata/cmd/fermata/internal/otlp"
)

func TestAnEndpointThatIsNoURLIsRefused(t *testing.T) {
	for _, endpoint := range []string{"127.0.0.1:4318", "localhost:4318", "collector", "http:/collector"} {
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
		_, err := otlp.NewExporter(t.Context())
		assert.ErrorContains(t, err, "is not a URL", endpoint)
	}
}
