package safepoint_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/safepoint"
)

// Each worker keeps two plain counters equal between safe points. Requesters of all
// kinds read and write them, so the race detector checks every hand-over too.
func TestManyRequestersSomeCancelledSomePanicking(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		s := quiet(safepoint.WithPatience(200*time.Microsecond, 64*time.Millisecond))
		c := newCrew(t, s)
		var pairs [6]struct{ a, b int }
		update := func(i int) {
			pairs[i].a++
			if pairs[i].a%997 == 0 {
				time.Sleep(300 * time.Microsecond) // late for an attempt
			} else if pairs[i].a%13 == 0 {
				runtime.Gosched()
			}
			pairs[i].b++
		}
		var mu sync.Mutex
		registered := s.Register("enter")
		polling := c.loop("poll", func(w *worker) { update(0); w.Poll() })
		c.loop("block", func(w *worker) { update(1); w.Blocking("x", runtime.Gosched) })
		for _, i := range []int{2, 3} {
			c.loop("lock", func(w *worker) { w.Lock(&mu); update(i); w.Poll(); mu.Unlock() })
		}
		c.repeat(func() { _ = s.Run(bg, "run", func(*worker) error { update(4); return nil }) })
		c.repeat(func() { _ = registered.Enter(bg); update(5); registered.Leave() })

		var operations int // guarded by the stops
		var requesters sync.WaitGroup
		var succeeded atomic.Int64
		for seed := range uint64(6) {
			requesters.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range 40 {
					timeout, panics := time.Minute, random.IntN(5) == 0
					if random.IntN(3) == 0 {
						timeout = time.Duration(random.IntN(500)) * time.Microsecond
					}
					ctx, cancel := context.WithTimeout(bg, timeout)
					ran := false
					testutil.PanicText(func() {
						err := s.StopTheWorld(ctx, "check", func(context.Context) error {
							ran = true
							operations++
							succeeded.Add(1)
							for i := range pairs {
								assert.Equal(t, pairs[i].a, pairs[i].b)
								pairs[i].a, pairs[i].b = pairs[i].a+1, pairs[i].b+1
							}
							if panics {
								panic("operation bug")
							}
							return nil
						})
						assert.Equal(t, ran, err == nil)
					})
					assert.True(t, ran || timeout < time.Minute)
					_ = s.Handshake(ctx, "check", polling, func(*worker) { assert.Equal(t, pairs[0].a, pairs[0].b, operations) })
					_ = s.Workers()
					cancel()
				}
			})
		}
		requesters.Wait()
		assert.Equal(t, succeeded.Load(), int64(operations))
	})
}

func TestWorkersAreReleasedWhateverTheFunctionDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		log := testutil.Listen(t, "vm.operation")
		w := newCrew(t, s).loop("w", func(w *worker) { time.Sleep(beat); w.Poll() })
		failure := errors.New("failure")
		require.Same(t, failure, s.StopTheWorld(bg, "fails", func(context.Context) error { return failure }))
		assert.Equal(t, "bug", testutil.PanicText(func() { _ = s.StopTheWorld(bg, "panics", func(context.Context) error { panic("bug") }) }))
		go s.StopTheWorld(bg, "exits", func(context.Context) error { runtime.Goexit(); return nil }) //nolint:errcheck // never returns
		time.Sleep(time.Second + beat/2)
		assert.Equal(t, safepoint.StateRunnable, w.State())
		require.Len(t, log.Events(), 3)
		for _, e := range log.Events() {
			assert.NotEmpty(t, testutil.Field[string](t, e, "error"))
		}
	})
}

func TestOneWorkerNeverPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c, unstick := newCrew(t, s), make(chan struct{})
		punctual := c.punctual("punctual")
		c.run("stuck", func(*worker) { waitUndeclared(unstick) })

		start := time.Now()
		err := s.StopTheWorld(bg, "checkpoint", func(context.Context) error { return errors.New("ran") })
		assert.Equal(t, 10*time.Second, time.Since(start))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Regexp(t, `^safepoint: stop "checkpoint" waited 10s for "stuck" \(blocked in safepoint_test.waitUndeclared helpers_test.go:\d+\): context deadline exceeded$`, err.Error())
		assert.Equal(t, int64(1), punctual.holds.Load(), "one attempt")
		assert.LessOrEqual(t, time.Duration(punctual.held.Load()), 2*time.Millisecond)

		close(unstick)
		require.NoError(t, s.StopTheWorld(bg, "next", nothing))
	})
}

func TestTheLastLateWorkerStartsTheNextAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c := newCrew(t, s)
		punctual := c.punctual("punctual")
		c.loop("slow", func(w *worker) { time.Sleep(200 * time.Millisecond); w.Poll() })
		start := time.Now()
		require.NoError(t, s.StopTheWorld(bg, "op", func(context.Context) error {
			assert.InDelta(t, 200*time.Millisecond, time.Since(start), float64(beat))
			return nil
		}))
		assert.LessOrEqual(t, time.Duration(punctual.held.Load()), 2*time.Millisecond)
	})
}

func TestPatienceDoublesUntilSlowWorkersMeet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c := newCrew(t, s)
		for _, period := range []time.Duration{23, 37, 41, 53} {
			c.loop("slow", func(w *worker) { time.Sleep(period * time.Millisecond); w.Poll() })
		}
		require.NoError(t, s.StopTheWorld(bg, "op", nothing))
	})
}

func TestAMutexOwnedAtAPollFailsWithinItsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c, mu := newCrew(t, s), newChanMutex()
		punctual := c.punctual("punctual")
		for i := range 3 {
			c.loop(fmt.Sprint("locker-", i), func(w *worker) {
				mu.Lock()
				defer mu.Unlock()
				time.Sleep(beat)
				w.Poll()
			})
		}
		stall := stallOf(t, s.StopTheWorld(testutil.Within(t, 2*time.Second), "op", nothing))
		require.NotEmpty(t, stall.Stragglers)
		for _, late := range stall.Stragglers {
			assert.Contains(t, late.Name, "locker")
			assert.Contains(t, late.Where, "chanMutex.Lock")
			assert.Equal(t, safepoint.CauseBlocked, late.Cause)
		}
		assert.LessOrEqual(t, time.Duration(punctual.worst.Load()), 64*time.Millisecond)
		assert.LessOrEqual(t, time.Duration(punctual.held.Load()), 2*time.Second/4+66*time.Millisecond)
	})
}

func TestWithLockAStopSucceeds(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		s := quiet()
		c := newCrew(t, s)
		var ownedAtPolls, briefly sync.Mutex
		for range 3 {
			c.loop("owner", func(w *worker) { w.Lock(&ownedAtPolls); w.Poll(); runtime.Gosched(); ownedAtPolls.Unlock() })
			c.loop("waiter", func(w *worker) { w.Lock(&briefly); runtime.Gosched(); briefly.Unlock() })
		}
		guarded := 0
		for range 100 {
			require.NoError(t, s.StopTheWorld(bg, "op", func(context.Context) error {
				briefly.Lock()
				defer briefly.Unlock()
				guarded++
				return nil
			}))
		}
	})
}

func TestStopsAreServedInOrderWithRestsBetween(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c := newCrew(t, s)
		c.punctual("punctual")
		var order []int
		var starts []time.Time
		lengths := []time.Duration{time.Millisecond, time.Second, 5 * time.Millisecond, 0}
		for i, length := range lengths {
			c.wg.Go(func() {
				assert.NoError(t, s.StopTheWorld(bg, "op", func(context.Context) error {
					order, starts = append(order, i), append(starts, time.Now())
					time.Sleep(length)
					return nil
				}))
			})
			synctest.Wait()
		}
		time.Sleep(2 * time.Second)
		c.stop()
		require.Equal(t, []int{0, 1, 2, 3}, order)
		for i, rest := range []time.Duration{time.Millisecond, 64 * time.Millisecond, 5 * time.Millisecond} {
			assert.InDelta(t, lengths[i]+rest, starts[i+1].Sub(starts[i]), float64(3*beat))
		}
	})
}

func TestAQueuedStopNamesWhatItIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c := newCrew(t, s)
		c.run("stuck", func(*worker) { waitUndeclared(c.quit) })
		c.wg.Go(func() { assert.Error(t, s.StopTheWorld(bg, "first", nothing)) })
		synctest.Wait()
		stall := stallOf(t, s.StopTheWorld(testutil.Within(t, time.Second), "second", nothing))
		assert.Equal(t, "first", stall.Behind)
		assert.Equal(t, []string{"stuck"}, names(stall))
		time.Sleep(time.Minute)
	})
}

func TestALateArrivalDoesNotCountTowardTheNextStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet(safepoint.WithPatience(time.Hour, time.Hour))
		c := newCrew(t, s)
		c.run("late", func(*worker) { time.Sleep(2 * time.Second) })
		require.Error(t, s.StopTheWorld(testutil.Within(t, time.Second), "abandoned", nothing))
		c.run("stuck", func(*worker) { waitUndeclared(c.quit) })
		assert.Equal(t, []string{"stuck"}, names(stallOf(t, s.StopTheWorld(bg, "next", nothing))))
	})
}

func TestAWorkerThatForgetsBlockingIsItsOwnStraggler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		require.NoError(t, s.Run(bg, "forgetful", func(w *worker) (err error) {
			stall := stallOf(t, s.StopTheWorld(w.Context(), "op", nothing))
			require.Equal(t, []string{"forgetful"}, names(stall))
			assert.Contains(t, stall.Stragglers[0].Stack, "StopTheWorld")
			assert.Equal(t, []string{"forgetful"}, names(stallOf(t, s.Handshake(w.Context(), "op", w, func(*worker) {}))))
			w.Blocking("op", func() { err = s.StopTheWorld(w.Context(), "op", nothing) })
			return err
		}))
	})
}

func TestAStopsContextCannotNest(t *testing.T) {
	s, other := quiet(), quiet()
	w := s.Register("w")
	run := func(*worker) error { return nil }
	var leaked context.Context
	require.NoError(t, s.StopTheWorld(bg, "outer", func(ctx context.Context) error {
		leaked = ctx
		return other.StopTheWorld(ctx, "other", func(ctx context.Context) error {
			for _, err := range []error{
				w.Enter(ctx), s.Run(ctx, "r", run), s.StopTheWorld(ctx, "op", nothing), s.Quiesce(ctx, "op"),
				s.Handshake(ctx, "op", w, func(*worker) {}), s.HandshakeAll(ctx, "op", func(*worker) {}),
			} {
				assert.ErrorIs(t, err, safepoint.ErrNested)
			}
			return nil
		})
	}))
	assert.NoError(t, s.Run(leaked, "r", run))
	assert.NoError(t, s.StopTheWorld(leaked, "op", nothing))
}

func TestNestedRunsAndFanOutDoNotDefeatAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c, log := newCrew(t, s), testutil.Listen(t, "safepoint.begin")
		var running atomic.Int64
		work := func(w *worker) error {
			running.Add(1)
			time.Sleep(7 * beat)
			running.Add(-1)
			w.Poll()
			return w.Sleep(bg, 3*beat)
		}
		for i := range 8 {
			c.repeat(func() {
				_ = s.Run(bg, "interceptor", func(w *worker) error {
					time.Sleep(time.Duration(i) * beat)
					return s.Run(w.Context(), "handler", func(w *worker) error {
						var children sync.WaitGroup
						for range 3 {
							ctx := w.Context()
							children.Go(func() { assert.NoError(t, s.Run(ctx, "child", work)) })
						}
						children.Wait()
						return work(w)
					})
				})
			})
		}
		for range 20 {
			time.Sleep(13 * beat)
			require.NoError(t, s.StopTheWorld(bg, "op", func(context.Context) error {
				time.Sleep(20 * beat)
				assert.Zero(t, running.Load())
				return nil
			}))
		}
		for _, e := range log.Events() {
			assert.Equal(t, int64(1), testutil.Field[int64](t, e, "attempts"))
		}
	})
}

func TestALeakedContextLetsNobodyIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c := newCrew(t, s)
		contexts := make(chan context.Context, 2)
		c.run("ended", func(w *worker) { contexts <- w.Context() })
		c.run("safe", func(w *worker) { contexts <- w.Context(); w.Blocking("x", func() { <-c.quit }) })
		require.NoError(t, s.StopTheWorld(bg, "op", func(context.Context) error {
			for range 2 {
				ctx, cancel := context.WithTimeout(<-contexts, time.Second)
				assert.ErrorIs(t, s.Run(ctx, "child", func(*worker) error { return nil }), context.DeadlineExceeded)
				cancel()
			}
			return nil
		}))
	})
}

func TestTenThousandBusyWorkersOnTwoProcessors(t *testing.T) {
	testutil.SetProcs(t, 2)
	n := 10_000
	if raceDetector {
		n = 2000
	}
	s := quiet()
	c, start := newCrew(t, s), make(chan struct{})
	// The first to run asks for the stop. Anyone else might wait a minute for Go's turn.
	var asked atomic.Bool
	for range n {
		c.run("busy", func(w *worker) {
			<-start
			if !asked.Swap(true) {
				w.Blocking("stop", func() {
					defer c.over.Store(true)
					assert.NoError(t, s.StopTheWorld(testutil.Within(t, 5*time.Minute), "op", noneRuns(s, &c.over)))
				})
			}
			for !c.over.Load() {
				w.Poll()
			}
		})
	}
	close(start)
	c.wg.Wait()
}

func noneRuns(s *safepoint.Synchronizer, done *atomic.Bool) func(context.Context) error {
	return func(context.Context) error {
		defer done.Store(true)
		for _, w := range s.Workers() {
			if w.State() != safepoint.StateWaiting {
				return errors.New("a worker runs")
			}
		}
		return nil
	}
}

type namedError struct{ error }

func (namedError) ErrorType() string { return "named" }

func TestAnOperationsErrorType(t *testing.T) {
	plain := errors.New("plain")
	for want, errs := range map[string][]error{
		"*errors.errorString": {plain, fmt.Errorf("wrapped: %w", errors.Join(plain))},
		"*errors.joinError":   {errors.Join(plain, plain)},
		"*fs.PathError":       {&fs.PathError{Err: plain}},
		"net/url.EscapeError": {url.EscapeError("x")},
		"named":               {namedError{plain}, &fs.PathError{Err: namedError{plain}}},
	} {
		t.Run(want, func(t *testing.T) {
			log := testutil.Listen(t, "vm.operation")
			for i, err := range errs {
				require.Error(t, quiet().StopTheWorld(bg, "op", func(context.Context) error { return err }))
				assert.Equal(t, want, testutil.Field[string](t, log.Events()[i], "error_type"))
			}
		})
	}
}
