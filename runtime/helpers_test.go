package runtime_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/sys/clock"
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

// inBubble calls fn with a runtime whose monitor ticks only when the test lets time pass.
func inBubble(t *testing.T, fn func(*testing.T, *runtime.Runtime), options ...runtime.Option) {
	synctest.Test(t, func(t *testing.T) { fn(t, newRuntime(t, options...)) })
}

// inOneSlot is inBubble with one slot and no loans, so that tasks run one at a time.
func inOneSlot(t *testing.T, fn func(*testing.T, *runtime.Runtime)) {
	inBubble(t, fn, runtime.WithSlots(1), runtime.WithLoans(0))
}

// settle lets a bubble's monitor tick a thousand times, and its goroutines come to rest.
func settle() {
	time.Sleep(time.Second)
	synctest.Wait()
}

// burn computes for d of the scheduler's clock.
func burn(d time.Duration) {
	for until := clock.Now() + clock.Current().Ticks(d); clock.Now() < until; {
		continue
	}
}

// use lets d pass in a bubble, and at least as much on the scheduler's clock, which may be the processor's.
func use(d time.Duration) {
	until := clock.Now() + clock.Current().Ticks(d)
	for time.Sleep(d); clock.Now() < until; {
		continue
	}
}

// endSlice uses up a default slice in a bubble, and polls until that is noticed.
func endSlice(w *worker) {
	use(600 * time.Microsecond)
	w.Poll()
}

func stop(rt *runtime.Runtime) error {
	return rt.StopTheWorld(bg, "op", func(context.Context) error { return nil })
}

// named returns the one live task with that name.
func named(t *testing.T, rt *runtime.Runtime, name string) *runtime.Task {
	t.Helper()
	tasks := slices.DeleteFunc(rt.Tasks(), func(task *runtime.Task) bool { return task.Name() != name })
	require.Len(t, tasks, 1, name)
	return tasks[0]
}
