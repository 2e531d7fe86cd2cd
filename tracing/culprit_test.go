package tracing_test

import (
	"bytes"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/safepoint"
)

func TestTheRequestTheStopAndExplainNameOneCulprit(t *testing.T) {
	r, s := newRig(t, sdktrace.AlwaysSample()), safepoint.New(safepoint.WithPatience(100*time.Millisecond, time.Hour))
	rec, err := recording.Start()
	require.NoError(t, err)
	defer rec.Close(bg)
	first, last := s.Register("late"), s.Register("later")
	require.NoError(t, first.Enter(bg))
	require.NoError(t, last.Enter(bg))
	var wg sync.WaitGroup
	wg.Go(func() { assert.NoError(t, s.StopTheWorld(testutil.Within(t, time.Minute), "op", nothing)) })

	// The request is held by the first attempt, which ends with both workers late.
	pauses := testutil.Listen(t, "worker.pause, safepoint.sync")
	ctx, request := r.provider.Tracer("host").Start(bg, "request")
	testutil.Until(t, "the first attempt has failed", func() bool {
		require.NoError(t, s.Run(ctx, "handler", func(*safepoint.Worker) error { return nil }))
		return len(pauses.Events()) > 0
	})
	request.End()
	first.Close()
	time.Sleep(time.Millisecond)
	last.Close()
	wg.Wait()

	assert.Equal(t, "later", attrs(r.only("safepoint op"))["fermata.straggler"])
	for _, pause := range r.spans("worker.pause") {
		assert.Equal(t, "later", attrs(pause)["fermata.straggler"])
	}
	var file bytes.Buffer
	_, err = rec.WriteTo(&file)
	require.NoError(t, err)
	explanations, err := analysis.Explain(bg, source.Bytes("memory", file.Bytes()), &analysis.Question{Top: 1})
	require.NoError(t, err)
	for _, e := range explanations {
		assert.Contains(t, e.Verdict.Text, `"later" kept`)
	}
}
