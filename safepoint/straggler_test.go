package safepoint_test

import (
	"context"
	"math"
	"net"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/safepoint"
)

//go:noinline
func computeWithoutPolling(over *atomic.Bool) {
	for !over.Load() {
		continue
	}
}

// stallWithStack retries with longer deadlines, since a busy machine can delay a capture.
func stallWithStack(t *testing.T, s *safepoint.Synchronizer) safepoint.Straggler {
	t.Helper()
	for wait := 200 * time.Millisecond; ; wait *= 2 {
		stall := stallOf(t, s.StopTheWorld(testutil.Within(t, wait), "op", nothing))
		if len(stall.Stragglers) == 1 && stall.Stragglers[0].Stack != "" {
			return stall.Stragglers[0]
		}
		require.Less(t, wait, 10*time.Second, "no stack in %v", stall)
	}
}

func TestAComputingStragglerIsSeenWhereItComputes(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		s := quiet()
		c := newCrew(t, s)
		c.loop("punctual", (*worker).Poll)
		c.run("hog", func(*worker) { computeWithoutPolling(&c.over) })
		late := stallWithStack(t, s)
		assert.Equal(t, "hog", late.Name)
		assert.Equal(t, safepoint.CauseComputing, late.Cause)
		assert.Contains(t, late.Where, "computeWithoutPolling straggler_test.go:")
	})
}

func TestAWorkerThatWasNotScheduledIsReportedAsSuch(t *testing.T) {
	testutil.SetProcs(t, 1)
	s := quiet()
	c, log := newCrew(t, s), testutil.Listen(t, "safepoint.straggler")
	var polled atomic.Bool
	c.loop("starved", func(w *worker) { polled.Store(true); w.Poll() })
	testutil.Until(t, "it polls", polled.Load)
	for range 8 {
		c.wg.Go(func() { computeWithoutPolling(&c.over) })
	}
	for causes, stops := map[string]int{}, 0; causes[string(safepoint.CauseNotScheduled)] == 0; stops++ {
		time.Sleep(100 * time.Millisecond) // for it to be preempted
		require.NoError(t, s.StopTheWorld(bg, "op", nothing))
		for _, e := range log.Events() {
			causes[testutil.Field[string](t, e, "cause")]++
		}
		require.Zero(t, causes[string(safepoint.CauseComputing)]+causes[string(safepoint.CauseBlocked)], "%v", causes)
		require.Less(t, stops, 100)
	}
}

func TestWritingToADeadClient(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	s := quiet()
	c := newCrew(t, s)
	defer conn.Close()
	flood := func() {
		for buf, err := make([]byte, 1<<20), error(nil); err == nil; {
			_, err = conn.Write(buf)
		}
	}
	c.run("declared", func(w *worker) { w.Blocking("write", flood) })
	require.NoError(t, s.StopTheWorld(bg, "op", nothing))

	c.run("undeclared", func(*worker) { flood() })
	late := stallWithStack(t, s)
	assert.Equal(t, "undeclared", late.Name)
	assert.Equal(t, safepoint.CauseBlocked, late.Cause)
	assert.Contains(t, late.Stack, "net.(*conn).Write")
	assert.Contains(t, late.Where, "TestWritingToADeadClient")
}

func TestTheStackIsTheWorkersOwnOrEmpty(t *testing.T) {
	child := func(c *crew) { c.wg.Go(func() { <-c.quit }) } // inherits the label
	inRun := func(fn func(*crew, *worker)) func(*crew) {
		return func(c *crew) { c.run("w", func(w *worker) { fn(c, w) }) }
	}
	for name, test := range map[string]struct {
		start      func(*crew)
		empty      bool
		relabelled bool // by a Run whose context has no labels
	}{
		"Run with a child": {start: inRun(func(c *crew, _ *worker) { child(c); waitUndeclared(c.quit) })},
		"Enter with a child": {start: func(c *crew) {
			go func(w *worker) {
				defer w.Close()
				assert.NoError(t, w.Enter(bg))
				child(c)
				waitUndeclared(c.quit)
			}(c.s.Register("w"))
		}},
		"Enter with a child of the same WaitGroup": {relabelled: true, start: func(c *crew) {
			c.wg.Go(func() {
				w := c.s.Register("w")
				defer w.Close()
				assert.NoError(t, w.Enter(bg))
				child(c)
				_ = c.s.Run(bg, "inner", func(w *worker) error { w.Blocking("x", func() { waitUndeclared(c.quit) }); return nil })
			})
		}},
		"under a nested Run that is safe": {relabelled: true, start: inRun(func(c *crew, _ *worker) {
			_ = c.s.Run(bg, "inner", func(w *worker) error { w.Blocking("x", func() { waitUndeclared(c.quit) }); return nil })
		})},
		"under the host's labels": {start: inRun(func(c *crew, w *worker) {
			pprof.Do(w.Context(), pprof.Labels("tenant", `"fermata.worker":"1"`), func(context.Context) { waitUndeclared(c.quit) })
		})},
		"label replaced, and only a child has it": {empty: true, start: inRun(func(c *crew, _ *worker) {
			child(c)
			pprof.SetGoroutineLabels(bg)
			waitUndeclared(c.quit)
		})},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := quiet()
				test.start(newCrew(t, s))
				synctest.Wait()
				stall := stallOf(t, s.StopTheWorld(bg, "op", nothing))
				require.Equal(t, []string{"w"}, names(stall))
				if test.empty || test.relabelled && !labelsAreRead {
					assert.Empty(t, stall.Stragglers[0].Stack)
				} else {
					assert.Contains(t, stall.Stragglers[0].Where, "waitUndeclared")
				}
			})
		})
	}
}

// ownLabels returns the calling goroutine's line of labels in the goroutine profile.
func ownLabels(t *testing.T) string {
	var profile strings.Builder
	require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	for group := range strings.SplitSeq(profile.String(), "\n\n") {
		if _, labels, ok := strings.Cut(group, "# labels: "); ok && strings.Contains(group, "ownLabels") {
			labels, _, _ = strings.Cut(labels, "\n")
			return labels
		}
	}
	return ""
}

func TestTheHostsLabelsSurvive(t *testing.T) {
	s := quiet()
	w := s.Register("w")
	defer w.Close()
	for _, tenant := range []string{"a", "b"} {
		pprof.Do(bg, pprof.Labels("tenant", tenant), func(ctx context.Context) {
			want := `"tenant":"` + tenant + `"`
			require.NoError(t, w.Enter(ctx))
			assert.Contains(t, ownLabels(t), want)
			pprof.Do(w.Context(), pprof.Labels("step", "1"), func(context.Context) {})
			w.Leave()
			require.NoError(t, s.Run(ctx, "r", func(*worker) error { assert.Contains(t, ownLabels(t), want); return nil }))
			require.NoError(t, s.StopTheWorld(ctx, "op", nothing))
			assert.Equal(t, "{"+want+"}", ownLabels(t))
		})
	}
	require.NoError(t, s.Run(bg, "r", func(*worker) error { return nil }))
	assert.Empty(t, ownLabels(t))
}

func TestStallsAndOverrunsAreLoggedOnce(t *testing.T) {
	logged := testutil.CaptureLog(t)
	synctest.Test(t, func(t *testing.T) {
		s := safepoint.New()
		require.NoError(t, s.StopTheWorld(bg, "slow-op", func(context.Context) error {
			waitUndeclared(testutil.Within(t, time.Minute).Done())
			return nil
		}))
		c := newCrew(t, s)
		c.run("stuck\n", func(*worker) { waitUndeclared(c.quit) })
		require.Error(t, s.StopTheWorld(bg, "stalled-op", nothing))
		cancelled, cancel := context.WithCancel(bg)
		time.AfterFunc(time.Second, cancel)
		require.ErrorIs(t, s.StopTheWorld(cancelled, "cancelled-op", nothing), context.Canceled)
		time.Sleep(time.Minute)
	})
	lines := strings.Split(strings.TrimSpace(logged.String()), "\n")
	require.Len(t, lines, 2)
	assert.Regexp(t, `slow-op.* has held every worker for 10s, in safepoint_test.waitUndeclared.*stacks=.*TestStallsAnd`, lines[0])
	assert.Regexp(t, `stalled-op.* waited 10s for .*stuck.*stacks=.*waitUndeclared`, lines[1])
}

func TestAHungOnStallDelaysNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports atomic.Int64
		hang := make(chan struct{})
		s := safepoint.New(safepoint.OnStall(func(*safepoint.StallError) { reports.Add(1); <-hang }))
		c := newCrew(t, s)
		c.run("stuck", func(*worker) { waitUndeclared(c.quit) })
		start := time.Now()
		for range 100 {
			require.Error(t, s.StopTheWorld(bg, "op", nothing))
		}
		assert.Equal(t, 1000*time.Second, time.Since(start))
		close(hang)
		synctest.Wait()
		assert.Equal(t, int64(65), reports.Load())
	})
}

func TestTheEventsOfAStop(t *testing.T) {
	s := quiet()
	c, log := newCrew(t, s), testutil.Listen(t, "safepoint.*, vm.*, worker.pause")
	request := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}})
	unstick := make(chan struct{})
	c.run("compactor", func(w *worker) { waitUndeclared(unstick); w.Poll() })
	var requests sync.WaitGroup
	c.wg.Go(func() {
		testutil.Until(t, "an attempt fails", func() bool { return len(log.Events("safepoint.sync")) > 0 })
		time.Sleep(100 * time.Millisecond)
		close(unstick)
	})
	require.NoError(t, s.StopTheWorld(bg, "checkpoint", func(context.Context) error {
		requests.Go(func() {
			_ = s.Run(trace.ContextWithSpanContext(bg, request), "get", func(*worker) error { return nil })
		})
		time.Sleep(100 * time.Millisecond)
		return nil
	}))
	requests.Wait()
	c.stop()

	text := func(name, field string) string { return testutil.Field[string](t, log.Events(name)[0], field) }
	begin, op, end := log.Events("safepoint.begin")[0], log.Events("vm.operation")[0], log.Events("safepoint.end")[0]
	for _, e := range log.Events() {
		assert.Equal(t, testutil.Field[uint64](t, begin, "safepoint_id"), testutil.Field[uint64](t, e, "safepoint_id"))
		assert.Equal(t, "checkpoint", testutil.Field[string](t, e, "operation"))
	}
	assert.Len(t, log.Events("safepoint.sync"), int(testutil.Field[int64](t, begin, "attempts")))
	assert.Equal(t, int64(1), testutil.Field[int64](t, begin, "running"))
	assert.Equal(t, "stopped", text("safepoint.begin", "outcome"))
	assert.Equal(t, "compactor", text("safepoint.begin", "last_to_arrive"))
	assert.Equal(t, "compactor", text("safepoint.straggler", "worker"))
	assert.Contains(t, text("safepoint.straggler", "poll"), "TestTheEventsOfAStop")
	assert.Contains(t, text("safepoint.straggler", "stack"), "waitUndeclared")
	assert.Contains(t, text("vm.operation", "caller"), "TestTheEventsOfAStop straggler_test.go:")
	assert.WithinDuration(t, begin.Start().Add(begin.Duration()), op.Start(), 100*time.Microsecond)
	assert.WithinDuration(t, op.Start().Add(op.Duration()), end.Start(), 100*time.Microsecond)
	assert.Len(t, log.Events("worker.pause"), int(testutil.Field[int64](t, end, "released")))
	paused := false
	for _, e := range log.Events("worker.pause") {
		if e.SpanContext().Equal(request) {
			paused = true
			assert.Equal(t, "get", testutil.Field[string](t, e, "worker"))
			assert.Equal(t, "compactor", testutil.Field[string](t, e, "straggler"))
		}
	}
	assert.True(t, paused)
}

func TestDump(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c, mu := newCrew(t, s), newChanMutex()
		mu.Lock()
		defer mu.Unlock()
		ctx, cancel := context.WithCancel(bg)
		defer cancel()
		s.Register("idle")
		c.run("blocking", func(w *worker) { w.Blocking("x", func() { <-c.quit }) })
		c.run("sleeping", func(w *worker) { _ = w.Sleep(ctx, time.Hour) })
		c.run("locking", func(w *worker) { w.Lock(mu); mu.Unlock() })
		c.punctual("polling")
		states := func(dump safepoint.Dump) map[string]string {
			states := map[string]string{}
			for _, w := range dump {
				states[w.Name] = w.State.String()
				assert.Equal(t, w.Name != "idle", w.Stack != "", w.Name)
			}
			return states
		}
		want := map[string]string{"idle": "new", "blocking": "waiting", "sleeping": "timed_waiting", "locking": "blocked", "polling": "waiting"}
		require.NoError(t, s.StopTheWorld(bg, "op", func(context.Context) error {
			synctest.Wait()
			assert.Equal(t, want, states(s.Dump()))
			return nil
		}))
		c.run("stuck", func(*worker) { waitUndeclared(c.quit) })
		synctest.Wait()
		want["polling"], want["stuck"] = "runnable", "runnable"
		assert.Equal(t, want, states(s.Dump()))
		assert.Regexp(t, `worker "stuck" \[runnable\]:\n.*waitUndeclared\n\t.*helpers_test.go:\d+\n`, s.Dump().String())
	})
}

// latestStop returns the live page's row for the named stop.
func latestStop(t *testing.T, name string) stats.Stop {
	stops := stats.Read(math.MaxInt).Stops
	i := slices.IndexFunc(stops, func(stop stats.Stop) bool { return stop.Operation == name })
	require.GreaterOrEqual(t, i, 0)
	return stops[i]
}

func TestTheCulpritIsTheStragglerThatWasLateLongest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c, log := newCrew(t, s), testutil.Listen(t, "safepoint.straggler, worker.pause")
		c.run("longest", func(*worker) { time.Sleep(100 * time.Millisecond) })
		c.run("as long", func(*worker) { time.Sleep(100 * time.Millisecond) })
		c.wg.Go(func() { // it is late for the second attempt, which waits for it
			time.Sleep(50 * time.Millisecond)
			c.run("last", func(w *worker) { time.Sleep(53 * time.Millisecond); w.Poll() })
		})
		require.NoError(t, s.StopTheWorld(bg, t.Name(), func(context.Context) error {
			assert.Error(t, s.Run(testutil.Within(t, time.Millisecond), "gives up", func(*worker) error { return nil }))
			return nil
		}))
		c.stop()
		var stragglers []string
		for _, e := range log.Events("safepoint.straggler") {
			stragglers = append(stragglers, testutil.Field[string](t, e, "worker"))
		}
		assert.ElementsMatch(t, []string{"longest", "as long", "last"}, stragglers)
		require.Len(t, log.Events("worker.pause"), 2)
		for _, e := range log.Events("worker.pause") {
			assert.Equal(t, "longest", testutil.Field[string](t, e, "straggler"))
		}
		assert.Equal(t, "longest", s.LastPause().Straggler)
		assert.Equal(t, "longest", latestStop(t, t.Name()).Straggler)
	})
}

func TestStragglersAreListedLongestFirstAndThenByWorkerID(t *testing.T) {
	testutil.SetProcs(t, 4) // so that the shards' order is not that of the ids
	synctest.Test(t, func(t *testing.T) {
		s := quiet(safepoint.WithPatience(time.Second, time.Second))
		c, child := newCrew(t, s), s.Register("child")
		var last *worker
		for _, name := range []string{"a", "b", "c", "d", "e"} {
			last = s.Register(name)
			require.NoError(t, last.Enter(bg))
		}
		c.wg.Go(func() {
			time.Sleep(100 * time.Millisecond)
			assert.NoError(t, child.Enter(last.Context()))
		})
		stall := stallOf(t, s.StopTheWorld(bg, t.Name(), nothing))
		assert.Equal(t, []string{"a", "b", "c", "d", "e", "child"}, names(stall))
		assert.Equal(t, "a, b, c and 3 more", s.LastPause().Straggler)
		assert.Equal(t, "a", latestStop(t, t.Name()).Straggler)
		assert.Equal(t, []string{"child", "a", "b", "c", "d", "e"}, names(stallOf(t, s.Quiesce(bg, "op"))))
		pprof.SetGoroutineLabels(bg)
		time.Sleep(time.Minute)
	})
}
