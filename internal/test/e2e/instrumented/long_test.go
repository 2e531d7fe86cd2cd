package instrumented

import (
	"context"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/fermata-go/fermata"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

func TestAStreamIsRecordedWholeAndCrowdsNothingOut(t *testing.T) {
	f, exported := startWithSDK(t, never, fermata.WithSlow(slow), fermata.WithExportBudget(4096))
	client, stop := startStock(t, grpc.StatsHandler(otelgrpc.NewServerHandler()))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stream, err := client.Watch(ctx, new(health.HealthCheckRequest))
	require.NoError(t, err)
	for range streamed {
		_, err := stream.Recv()
		require.NoError(t, err)
	}
	assert.Equal(t, map[string]int{"request | grpc.health.v1.Health/Watch": 2}, tally(dump(t, f, "in_progress"), "kind", "name"))
	assert.Equal(t, map[string]int{"message": streamed}, tally(dump(t, f, "span"), "name"))

	_, err = client.Check(t.Context(), &health.HealthCheckRequest{Service: "slow"})
	require.NoError(t, err)
	testutil.Until(t, "both ends of a slow call beside the stream", func() bool { return len(exported.Ended()) == 2 })

	cancel()
	stop()
	awaitInProgress(t, f, "request", 0)
	testutil.Until(t, "both ends of the stream", func() bool { return f.Stats().Exported == 4 })
	messages := 0
	for _, s := range exported.Ended() {
		if s.Name() == "message" {
			messages++
		} else if s.Name() == "grpc.health.v1.Health/Watch" && s.SpanKind() == trace.SpanKindServer {
			assert.Equal(t, "1977", attr(s, "fermata.spans_left_out"))
		}
	}
	assert.Equal(t, 1023, messages)
	assert.EqualValues(t, streamed-messages, f.Stats().SpansLeftOut)
}

// poll makes more long polls than a name needs to learn from, all at once.
func (s *shop) poll(t *testing.T, path string) {
	var wg sync.WaitGroup
	for range 40 {
		wg.Go(func() { assert.Equal(t, http.StatusOK, s.get(t, path)) })
	}
	wg.Wait()
	s.serving.Wait()
}

func TestALongPollIsNotSlowOnceItIsKnown(t *testing.T) {
	f, exported := startWithSDK(t, never)
	s := startShop(t)
	s.poll(t, "/poll")
	require.NoError(t, f.Flush(t.Context()))
	learning := len(exported.Ended())
	assert.Positive(t, learning)

	s.poll(t, "/poll")
	require.NoError(t, f.Flush(t.Context()))
	assert.Len(t, exported.Ended(), learning)

	s.get(t, "/items/slow-1")
	s.serving.Wait()
	require.NoError(t, f.Flush(t.Context()))
	assert.Contains(t, byPath(exported.Ended()), "/items/slow-1", "another route learns nothing from the polls")
}
