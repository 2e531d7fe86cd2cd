package runtime_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
)

type worker = safepoint.Worker

var bg = context.Background()

func nothing(*worker) error { return nil }

// newRuntime returns one whose tasks are cancelled and waited for when the test ends.
func newRuntime(t *testing.T, options ...runtime.Option) *runtime.Runtime {
	rt := runtime.New(options...)
	t.Cleanup(func() {
		_ = rt.Close(testutil.Within(t, 0))
		assert.NoError(t, rt.Close(bg))
		stats := rt.Stats()
		assert.Equal(t, runtime.Stats{Slots: stats.Slots}, stats)
	})
	return rt
}

type starter interface {
	Go(context.Context, string, func(*worker) error) (*runtime.Task, error)
}

func start(t *testing.T, on starter, name string, fn func(*worker) error) *runtime.Task {
	t.Helper()
	task, err := on.Go(bg, name, fn)
	require.NoError(t, err)
	return task
}

// spin polls until it is cancelled, and counts its rounds.
func spin(rounds *atomic.Int64) func(*worker) error {
	return func(w *worker) error {
		ctx := w.Context()
		for ctx.Err() == nil {
			rounds.Add(1)
			w.Poll()
		}
		return ctx.Err()
	}
}

// stick waits for its cancellation without saying so.
func stick(w *worker) error {
	<-w.Context().Done()
	return nil
}

func await(t *testing.T, task *runtime.Task, state runtime.TaskState) {
	t.Helper()
	testutil.Until(t, task.Name()+" is "+state.String(), func() bool { return task.State() == state })
}

func awaitProgress(t *testing.T, rounds *atomic.Int64) {
	t.Helper()
	before := rounds.Load()
	testutil.Until(t, "a task makes progress", func() bool { return rounds.Load() > before })
}
