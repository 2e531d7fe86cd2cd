package e2e

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// streamed returns a directory with the events of so many calls of emit.
func streamed(t *testing.T, calls int, emit func(i int)) string {
	dir := t.TempDir()
	rec, err := recording.Start(recording.WithDir(dir))
	require.NoError(t, err)
	for i := range calls {
		emit(i)
		if i%(calls/200) == 0 {
			require.NoError(t, rec.Flush(t.Context()))
		}
	}
	require.NoError(t, rec.Close(t.Context()))
	require.Zero(t, rec.Stats().Unstreamed)
	return dir
}

var peakLine = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// runWithin500MiB watches the command's own peak. The one that wait reports would include this process's.
func runWithin500MiB(t *testing.T, args ...string) string {
	p, peak := fermataProgram.start(t, nil, args...), 0
	for ; p.running(); time.Sleep(5 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
		if match := peakLine.FindSubmatch(status); match != nil {
			peak, _ = strconv.Atoi(string(match[1]))
		}
	}
	require.NoError(t, p.wait(t))
	t.Logf("fermata %s took %d MiB", args[0], peak>>10)
	assert.Positive(t, peak)
	assert.Less(t, peak>>10, 500)
	return p.stdout.String()
}

//go:noinline
func deepStack(depth int) *stack.Stack {
	if depth == 0 {
		return stack.Here()
	}
	return deepStack(depth - 1)
}

func TestAReportOfManySlowStopsFitsInMemory(t *testing.T) {
	const attempts, stragglers = 8, 16
	ctx, late, length := t.Context(), deepStack(40), clock.Current().Ticks(20*time.Millisecond)
	dir := streamed(t, 40_000, func(i int) {
		id, end := uint64(i+1), clock.Now()
		for n := range attempts {
			catalog.Sync.Emit(ctx, end-length, end, catalog.SyncFields{SafepointID: id, Operation: "checkpoint", Attempt: n + 1})
		}
		for n := range uint64(stragglers) {
			catalog.Straggler.Emit(ctx, end-length, end, catalog.StragglerFields{
				SafepointID: id, Operation: "checkpoint", Worker: fmt.Sprint("worker ", n), WorkerID: n + 1, Cause: "computing", Where: late.Culprit(), Stack: late,
			})
		}
		catalog.Begin.Emit(ctx, end-length, end, catalog.BeginFields{SafepointID: id, Operation: "checkpoint", Attempts: attempts, Stragglers: stragglers})
		catalog.Operation.Emit(ctx, end, end, catalog.OperationFields{SafepointID: id, Operation: "checkpoint", Kind: catalog.KindStop})
		catalog.End.Emit(ctx, end, end, catalog.EndFields{SafepointID: id, Operation: "checkpoint"})
	})
	runWithin500MiB(t, "report", "-o", filepath.Join(t.TempDir(), "report.html"), dir)
	runWithin500MiB(t, "explain", "--top", "1000", dir)
}

var query = events.Define[struct{ Table string }]("db.query")

func TestExplainingAThousandRequestsFitsInMemory(t *testing.T) {
	const total = 10_000_000
	for _, eventsEach := range []int{10, 10_000} {
		var ctx context.Context
		dir := streamed(t, total, func(i int) {
			if i%eventsEach == 0 {
				ids := trace.SpanContextConfig{SpanID: trace.SpanID{1}}
				binary.BigEndian.PutUint64(ids.TraceID[:], uint64(i+1))
				ctx = trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(ids))
			}
			query.Begin().End(ctx, struct{ Table string }{"users"})
		})
		out := runWithin500MiB(t, "explain", "--top", "1000", "--json", dir)
		var explanations []json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(out), &explanations))
		assert.NotEmpty(t, explanations)
		assert.NotContains(t, out, "were not looked at")
	}
}
