package fermata_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"

	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
)

func TestADumpShowsHungAndQueuedTasksWithTheirAges(t *testing.T) {
	f, rt := start(t), runtime.New(runtime.WithSlots(1))
	ctx, request := otel.Tracer("test").Start(t.Context(), "GET")
	defer request.End()
	began, hung, release := time.Now(), make(chan struct{}), make(chan struct{})
	_, err := rt.Go(ctx, "hung", func(*safepoint.Worker) error {
		close(hung)
		<-release
		return nil
	})
	require.NoError(t, err)
	<-hung
	idle := rt.NewGroup("idle")
	idle.Suspend()
	_, err = idle.Go(ctx, "behind", func(*safepoint.Worker) error { return nil })
	require.NoError(t, err)

	states := map[any]any{}
	for _, e := range dump(t, f, "in_progress") {
		if field(e, "kind") == "task" {
			states[field(e, "name")] = field(e, "state")
			assert.WithinRange(t, e.Start(), began.Add(-time.Millisecond), time.Now().Add(time.Millisecond))
			assert.Positive(t, e.Duration())
			assert.Equal(t, request.SpanContext().TraceID(), e.SpanContext().TraceID())
		}
	}
	assert.Equal(t, map[any]any{"hung": "running", "behind": "suspended"}, states)
	close(release)
	require.NoError(t, rt.Close(t.Context()))
	assert.Len(t, dump(t, f, "in_progress"), 1, "the request")
}
