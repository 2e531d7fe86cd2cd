package runtime_test

import (
	"context"
	"errors"
	"io/fs"
	goruntime "runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
)

var errCause = errors.New("the cause")

func TestHowATaskEnds(t *testing.T) {
	logged := testutil.CaptureLog(t)
	rt := newRuntime(t, runtime.WithSlots(1))
	assert.Same(t, errCause, start(t, rt, "fails", func(*worker) error { return errCause }).Wait(bg))
	assert.Same(t, errCause, rt.Run(bg, "fails", func(*worker) error { return errCause }))
	assert.ErrorContains(t, start(t, rt, "exits", func(*worker) error { goruntime.Goexit(); return nil }).Wait(bg), "Goexit")

	var panicked *runtime.PanicError
	require.ErrorAs(t, start(t, rt, "panics", func(w *worker) error {
		w.Blocking("x", func() { panic(errCause) })
		return nil
	}).Wait(bg), &panicked)
	assert.ErrorIs(t, panicked, errCause)
	assert.Contains(t, panicked.Stack, "TestHowATaskEnds")
	assert.Regexp(t, `ERROR.*panics.*the cause.*TestHowATaskEnds`, logged.String(), "even if nobody waits")

	assert.Equal(t, "bug", testutil.PanicText(func() { _ = rt.Run(bg, "panics", func(*worker) error { panic("bug") }) }))
	assert.NoError(t, rt.Run(bg, "still works", nothing))
}

func TestGosContextGovernsTheTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime(t, runtime.WithSlots(1), runtime.WithLoans(0))
		ctx, cancel := context.WithCancelCause(bg)
		running, _ := rt.Go(ctx, "running", func(w *worker) error { return w.Sleep(w.Context(), time.Hour) })
		synctest.Wait()
		slotUser := start(t, rt, "slotUser", stick)
		never := func(*worker) error { t.Error("started"); return nil }
		waitedFor, _ := rt.Go(ctx, "waited for", never)
		forgotten, _ := rt.Go(ctx, "forgotten", never)
		require.ErrorIs(t, waitedFor.Wait(testutil.Within(t, time.Second)), context.DeadlineExceeded)
		require.ErrorIs(t, rt.Run(testutil.Within(t, time.Second), "run", never), context.DeadlineExceeded)

		cancel(errCause)
		assert.ErrorIs(t, waitedFor.Wait(bg), errCause, "without waiting for a slot")
		_, err := rt.Go(ctx, "late", never)
		assert.ErrorIs(t, err, errCause)
		slotUser.Cancel(nil)
		synctest.Wait()
		for _, task := range []*runtime.Task{running, waitedFor, forgotten} {
			assert.Equal(t, runtime.TaskDone, task.State())
			assert.ErrorIs(t, task.Wait(bg), context.Canceled)
			assert.ErrorIs(t, task.Wait(bg), errCause)
		}
	})
}

func TestALateCancelNeverHitsTheNextTask(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		rt := newRuntime(t, runtime.WithSlots(1))
		for range 2000 {
			first := start(t, rt, "first", func(w *worker) error { _ = w.Context(); return nil })
			next := start(t, rt, "next", func(w *worker) error {
				first.Cancel(errCause)
				first.Suspend()
				w.Poll()
				return w.Context().Err()
			})
			first.Cancel(errCause)
			require.NoError(t, next.Wait(bg))
		}
	})
}

func TestSuspendResumeCancel(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		rt := newRuntime(t)
		g := rt.NewGroup("tenant")
		var rounds, others atomic.Int64
		task := start(t, g, "runaway", spin(&rounds))
		start(t, rt, "other", spin(&others))
		for _, target := range []interface {
			Suspend()
			Resume()
		}{task, g} {
			awaitProgress(t, &rounds)
			target.Suspend()
			await(t, task, runtime.TaskSuspended)
			before := rounds.Load()
			awaitProgress(t, &others)
			require.NoError(t, rt.StopTheWorld(bg, "op", func(context.Context) error { return nil }))
			assert.Equal(t, before, rounds.Load())
			target.Resume()
		}
		awaitProgress(t, &rounds)
		g.Suspend()
		task.Suspend()
		await(t, task, runtime.TaskSuspended)
		queued := start(t, g, "queued", nothing)
		assert.Equal(t, runtime.TaskSuspended, queued.State())

		g.Cancel(errCause)
		assert.ErrorIs(t, task.Wait(bg), errCause)
		assert.ErrorIs(t, queued.Wait(bg), errCause)
		assert.ErrorIs(t, g.Run(bg, "later", nothing), errCause)
	})
}

func TestASuspendedTaskObeysItsContext(t *testing.T) {
	rt := newRuntime(t)
	ctx, cancel := context.WithCancel(bg)
	var rounds atomic.Int64
	task, _ := rt.Go(ctx, "t", spin(&rounds))
	awaitProgress(t, &rounds)
	task.Group().Suspend()
	await(t, task, runtime.TaskSuspended)
	cancel()
	await(t, task, runtime.TaskDone)
}

func TestClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime(t)
		g := rt.NewGroup("suspended")
		g.Suspend()
		drained := start(t, g, "drained", nothing)
		alone := start(t, g, "alone", nothing)
		alone.Suspend()
		endless := start(t, rt, "endless", func(w *worker) error { return w.Sleep(w.Context(), time.Hour) })

		err := rt.Close(testutil.Within(t, time.Second))
		assert.EqualError(t, err, `fermata/runtime: Close cancelled ["endless"]: context deadline exceeded`)
		assert.NoError(t, drained.Wait(bg))
		assert.NoError(t, alone.Wait(bg))
		assert.ErrorIs(t, endless.Wait(bg), runtime.ErrClosed)
		_, err = rt.Go(bg, "late", nothing)
		assert.ErrorIs(t, err, runtime.ErrClosed)
		assert.ErrorIs(t, rt.Run(bg, "late", nothing), runtime.ErrClosed)
	})
}

func TestDuringAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime(t, runtime.WithSlots(1))
		var first, second *runtime.Task
		require.NoError(t, rt.StopTheWorld(bg, "op", func(ctx context.Context) (err error) {
			first, _ = rt.Go(ctx, "first", func(*worker) error { t.Error("started"); return nil })
			second, _ = rt.Go(ctx, "second", nothing)
			assert.ErrorIs(t, rt.Run(ctx, "nested", nothing), safepoint.ErrNested)
			assert.ErrorIs(t, first.Wait(ctx), safepoint.ErrNested)
			assert.ErrorIs(t, rt.Close(ctx), safepoint.ErrNested)
			time.Sleep(time.Second)
			assert.Equal(t, runtime.TaskPaused, first.State())
			assert.Equal(t, runtime.Stats{Slots: 1, Running: 1, Queued: 1, Tasks: 2}, rt.Stats(), "a pause is no reason to lend")

			first.Cancel(errCause)
			assert.ErrorIs(t, first.Wait(bg), errCause)
			go func() { assert.NoError(t, rt.Close(bg)) }()
			time.Sleep(time.Second)
			return nil
		}))
		assert.NoError(t, second.Wait(bg))
	})
}

func TestTimesLabelsAndEvents(t *testing.T) {
	const long = 20 * time.Millisecond
	rt := newRuntime(t, runtime.WithSlots(1), runtime.WithLoans(0))
	log := testutil.Listen(t, "task.*:threshold=0, worker.block")
	g := rt.NewGroup("tenant")
	g.Suspend()
	proceed := make(chan struct{})
	began := time.Now()
	task, err := g.Go(pprof.WithLabels(bg, pprof.Labels("user", "u1", "job", "7")), "job", func(w *worker) error {
		time.Sleep(long)
		w.Blocking("disk", func() { <-proceed })
		return errCause
	})
	require.NoError(t, err)
	time.Sleep(long)
	require.Equal(t, []*runtime.Task{task}, rt.Tasks())
	assert.Equal(t, map[string]string{"user": "u1", "job": "7"}, task.Labels())
	g.Resume()
	await(t, task, runtime.TaskBlocked)
	time.Sleep(long)
	require.NoError(t, rt.StopTheWorld(bg, "op", func(context.Context) error {
		close(proceed)
		await(t, task, runtime.TaskPaused)
		time.Sleep(long)
		return nil
	}))
	require.Error(t, task.Wait(bg))

	times := task.Times()
	for _, d := range []time.Duration{times.Run, times.Queued, times.Blocked, times.Paused} {
		assert.Greater(t, d, long*99/100)
	}
	assert.Less(t, times.Run+times.Queued+times.Blocked+times.Paused, time.Since(began)*101/100)
	assert.Equal(t, times, task.Times(), "final")
	assert.Empty(t, rt.Tasks())

	run, queue, block := log.Events("task.run")[0], log.Events("task.queue")[0], log.Events("worker.block")[0]
	assert.Equal(t, "job=7, user=u1", testutil.Field[string](t, run, "labels"))
	assert.Equal(t, "the cause", testutil.Field[string](t, run, "error"))
	assert.InEpsilon(t, times.Paused, testutil.Field[time.Duration](t, run, "paused"), 0.01)
	assert.Equal(t, "tenant", testutil.Field[string](t, queue, "group"))
	assert.Greater(t, queue.Duration(), long*99/100)
	assert.Equal(t, "disk", testutil.Field[string](t, block, "on"))
	assert.Equal(t, testutil.Field[uint64](t, run, "worker_id"), testutil.Field[uint64](t, block, "worker_id"))
}

func TestInvalidOptionsAreNamed(t *testing.T) {
	for want, option := range map[string]func(){
		"WithSlots(0)":       func() { runtime.WithSlots(0) },
		"WithSlice(1µs)":     func() { runtime.WithSlice(time.Microsecond) },
		"WithLoans(-1)":      func() { runtime.WithLoans(-1) },
		"OnPanic(nil)":       func() { runtime.OnPanic(nil) },
		"WithWeight(0)":      func() { runtime.WithWeight(0) },
		"WithSlotLimit(0)":   func() { runtime.WithSlotLimit(0) },
		"WithQueueLimit(-1)": func() { runtime.WithQueueLimit(-1) },
	} {
		assert.Contains(t, testutil.PanicText(option), "fermata/runtime: "+want)
	}
}

func TestCloseResumesATaskThatHasYetToStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime(t)
		task := start(t, rt, "t", func(w *worker) error { time.Sleep(time.Second); w.Poll(); return nil })
		synctest.Wait()
		task.Suspend()
		require.NoError(t, rt.Close(testutil.Within(t, time.Minute)))
	})
}

func TestATypedNilErrorCostsNoSlot(t *testing.T) {
	rt := newRuntime(t)
	var typed *fs.PathError
	assert.Equal(t, typed, rt.Run(bg, "t", func(*worker) error { return typed }))
	assert.Zero(t, rt.Stats().Running)
}

func TestATaskThatGoAcceptsAsCloseBeginsRunsBeforeCloseReturns(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		for round := range 150 {
			rt := runtime.New(runtime.WithSlots(1))
			var accepted, ran atomic.Int64
			var wg sync.WaitGroup
			for range 3 {
				wg.Go(func() {
					for range 50 {
						if _, err := rt.Go(bg, "t", func(*worker) error { ran.Add(1); return nil }); err != nil {
							assert.ErrorIs(t, err, runtime.ErrClosed)
							return
						}
						accepted.Add(1)
					}
				})
			}
			for accepted.Load() < int64(round) {
				goruntime.Gosched()
			}
			require.NoError(t, rt.Close(bg))
			atClose := ran.Load()
			wg.Wait()
			require.Equal(t, accepted.Load(), atClose)
		}
	})
}

func TestAContextEndsWithItsTask(t *testing.T) {
	var ctx context.Context
	require.NoError(t, newRuntime(t).Run(bg, "request", func(w *worker) error { ctx = w.Context(); return ctx.Err() }))
	assert.Error(t, ctx.Err())
}

func TestCancelReachesARunThatRunsOrWaits(t *testing.T) {
	for _, want := range []runtime.TaskState{runtime.TaskRunning, runtime.TaskBlocked} {
		inOneSlot(t, func(t *testing.T, rt *runtime.Runtime) {
			g, goOn := rt.NewGroup("g"), make(chan struct{})
			time.AfterFunc(time.Millisecond, func() {
				assert.Equal(t, want, named(t, rt, "run").State())
				g.Cancel(errCause)
				close(goOn)
			})
			assert.ErrorIs(t, g.Run(bg, "run", func(w *worker) error {
				if want == runtime.TaskBlocked {
					w.Blocking("test", func() { <-goOn })
				}
				<-goOn
				return w.Context().Err()
			}), errCause)
		})
	}
}

func TestAZeroValueWorksOrSaysWhatToCall(t *testing.T) {
	var (
		rt   runtime.Runtime
		g    runtime.Group
		task runtime.Task
	)
	for want, calls := range map[string][]func(){
		"Runtime cannot be used: call runtime.New": {
			func() { _, _ = rt.Go(bg, "t", nothing) }, func() { _ = rt.Run(bg, "t", nothing) }, func() { rt.NewGroup("g") },
			func() { rt.Tasks() }, func() { rt.Stats() }, func() { _ = rt.Close(bg) },
		},
		"Group cannot be used: call Runtime.NewGroup": {
			func() { _, _ = g.Go(bg, "t", nothing) }, func() { _ = g.Run(bg, "t", nothing) }, g.Suspend, g.Resume, func() { g.Cancel(nil) },
		},
		"Task cannot be used: call Runtime.Go or Group.Go": {
			func() { task.State() }, func() { task.Times() }, func() { _ = task.Wait(bg) }, task.Suspend, task.Resume, func() { task.Cancel(nil) },
		},
	} {
		for _, call := range calls {
			assert.Equal(t, "fermata/runtime: a zero "+want, testutil.PanicText(call))
		}
	}
	assert.Empty(t, g.Name()+task.Name())
	assert.Nil(t, task.Group())
	assert.Nil(t, task.Labels())
}
