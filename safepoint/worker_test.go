package safepoint_test

import (
	"context"
	"errors"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/safepoint"
)

func TestStates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		w := s.Register("w")
		state := func() safepoint.State {
			synctest.Wait()
			return w.State()
		}
		assert.Equal(t, safepoint.StateNew, state())
		require.NoError(t, w.Enter(bg))
		assert.Equal(t, safepoint.StateRunnable, state())
		w.Blocking("x", func() { assert.Equal(t, safepoint.StateWaiting, state()) })

		go func() { assert.NoError(t, w.Sleep(bg, time.Second)) }()
		assert.Equal(t, safepoint.StateTimedWaiting, state())
		time.Sleep(2 * time.Second)

		mu := newChanMutex()
		mu.Lock()
		go w.Lock(mu)
		assert.Equal(t, safepoint.StateBlocked, state())
		mu.Unlock()
		assert.Equal(t, safepoint.StateRunnable, state())

		w.Leave()
		assert.Equal(t, safepoint.StateWaiting, state())
		w.Close()
		w.Close()
		assert.Equal(t, "terminated", state().String())
		assert.Empty(t, s.Workers())
	})
}

// A chanMutex can be waited for in a bubble.
type chanMutex chan struct{}

func newChanMutex() chanMutex { return make(chanMutex, 1) }
func (m chanMutex) Lock()     { m <- struct{}{} }
func (m chanMutex) Unlock()   { <-m }

func TestMisuseIsNamed(t *testing.T) {
	s := quiet()
	inside := func(fn func(*worker)) func(*worker) {
		return func(w *worker) {
			require.NoError(t, w.Enter(bg))
			fn(w)
		}
	}
	inRun := func(fn func(*worker)) func(*worker) {
		return func(*worker) { _ = s.Run(bg, "r", func(w *worker) error { fn(w); return nil }) }
	}
	for want, misuse := range map[string]func(*worker){
		`Poll on worker "w", which is outside`:     (*worker).Poll,
		`Leave without a matching Enter`:           (*worker).Leave,
		`Blocking on worker "w", which is outside`: func(w *worker) { w.Blocking("x", func() {}) },
		`Quiescent on worker "w"`:                  (*worker).Quiescent,
		`Enter on worker "w", which is closed`:     func(w *worker) { w.Close(); _ = w.Enter(bg) },
		`Poll on worker "w", which is safe`:        inside(func(w *worker) { w.Blocking("x", w.Poll) }),
		`Leave on worker "w", which is safe`:       inside(func(w *worker) { w.Blocking("x", w.Leave) }),
		`outermost Leave inside Critical`:          inside(func(w *worker) { w.Critical(w.Leave) }),
		`matching Enter, on worker "r"`:            inRun((*worker).Leave),
		`matching Leave, in Run "r"`:               inRun(func(w *worker) { _ = w.Enter(bg) }),
		`ends with its Run`:                        inRun((*worker).Close),
		`not this synchronizer's`:                  func(w *worker) { _ = quiet().Handshake(bg, "h", w, func(*worker) {}) },
		`WithPatience(2s, 1s)`:                     func(*worker) { safepoint.WithPatience(2*time.Second, time.Second) },
		`WithTimeout(0s)`:                          func(*worker) { safepoint.WithTimeout(0) },
	} {
		w := s.Register("w")
		assert.Contains(t, testutil.PanicText(func() { misuse(w) }), want)
		w.Close()
		require.NoError(t, s.StopTheWorld(bg, "after", nothing), want)
	}
}

func TestRunLeavesHoweverItEnds(t *testing.T) {
	s := quiet()
	failure := errors.New("failure")
	require.ErrorIs(t, s.Run(bg, "fails", func(*worker) error { return failure }), failure)
	for _, end := range []func(){func() { panic("bug") }, runtime.Goexit} {
		for _, fn := range []func(*worker){
			func(*worker) { end() },
			func(w *worker) { w.Blocking("x", end) },
			func(w *worker) { w.Critical(end) },
		} {
			var wg sync.WaitGroup
			wg.Go(func() {
				testutil.PanicText(func() { _ = s.Run(bg, "ends", func(w *worker) error { fn(w); return nil }) })
			})
			wg.Wait()
			assert.Empty(t, s.Workers())
			require.NoError(t, s.Quiesce(bg, "after"))
		}
	}
}

func TestEnteringObeysOnlyItsOwnContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet(safepoint.WithTimeout(time.Second))
		ended, cancel := context.WithCancel(bg)
		cancel()
		w := s.Register("w")
		never := func(*worker) error { return errors.New("ran") }
		require.ErrorIs(t, w.Enter(ended), context.Canceled)
		require.ErrorIs(t, s.Run(ended, "r", never), context.Canceled)

		entered := make(chan error)
		require.NoError(t, s.StopTheWorld(bg, "long", func(context.Context) error {
			assert.ErrorIs(t, w.Enter(testutil.Within(t, time.Minute)), context.DeadlineExceeded)
			assert.ErrorIs(t, s.Run(testutil.Within(t, time.Minute), "r", never), context.DeadlineExceeded)
			go func() { entered <- w.Enter(bg) }()
			time.Sleep(time.Hour)
			assert.Equal(t, safepoint.StateWaiting, w.State())
			return nil
		}))
		require.NoError(t, <-entered)
		require.NoError(t, w.Enter(ended), "nested")
		w.Leave()
		w.Leave()
		assert.Len(t, s.Workers(), 1)
	})
}

func TestWaitsOutlastAPause(t *testing.T) {
	for name, wait := range map[string]func(*worker){
		"Blocking": func(w *worker) { w.Blocking("x", func() { time.Sleep(time.Second) }) },
		"Blocking that panics": func(w *worker) {
			testutil.PanicText(func() { w.Blocking("x", func() { time.Sleep(time.Second); panic("bug") }) })
		},
		"Sleep": func(w *worker) { assert.NoError(t, w.Sleep(bg, time.Second)) },
		"Sleep cancelled": func(w *worker) {
			ctx, cancel := context.WithTimeout(bg, time.Second)
			defer cancel()
			assert.ErrorIs(t, w.Sleep(ctx, time.Hour), context.DeadlineExceeded)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := quiet()
				c, guarded := newCrew(t, s), 0
				c.run("w", func(w *worker) {
					wait(w)
					assert.Equal(t, 1, guarded)
				})
				require.NoError(t, s.StopTheWorld(bg, "op", func(context.Context) error {
					time.Sleep(5 * time.Second)
					guarded++
					return nil
				}))
			})
		})
	}
}

func TestNothingInCriticalIsASafePoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c, torn := newCrew(t, s), false
		c.run("w", func(w *worker) {
			w.Critical(func() {
				torn = true
				w.Blocking("x", func() { time.Sleep(time.Second) })
				w.Poll()
				assert.NoError(t, w.Sleep(bg, time.Second))
				w.Lock(new(sync.Mutex))
				torn = false
			})
			w.Poll()
		})
		start := time.Now()
		require.NoError(t, s.StopTheWorld(bg, "op", func(context.Context) error {
			assert.False(t, torn)
			assert.Equal(t, 2*time.Second, time.Since(start))
			return nil
		}))
	})
}

func TestWorkersComeAndGoDuringAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quiet()
		c := newCrew(t, s)
		c.punctual("busy")
		leaving, guarded := s.Register("leaving"), 0
		require.NoError(t, s.StopTheWorld(bg, "op", func(context.Context) error {
			leaving.Close()
			c.wg.Go(func() {
				w := s.Register("registered")
				defer w.Close()
				assert.NoError(t, w.Enter(bg))
				assert.Equal(t, 1, guarded)
			})
			c.wg.Go(func() {
				assert.NoError(t, s.Run(bg, "run", func(*worker) error { assert.Equal(t, 1, guarded); return nil }))
			})
			synctest.Wait()
			states := map[string]safepoint.State{}
			for _, w := range s.Workers() {
				states[w.Name()] = w.State()
			}
			assert.Equal(t, map[string]safepoint.State{"busy": safepoint.StateWaiting, "registered": safepoint.StateWaiting, "run": safepoint.StateWaiting}, states)
			guarded++
			return nil
		}))
	})
}

func TestAListedWorkerIsNeverReused(t *testing.T) {
	s := quiet()
	var listed *worker
	require.NoError(t, s.Run(bg, "first", func(*worker) error { listed = s.Workers()[0]; return nil }))
	for range 100 {
		require.NoError(t, s.Run(bg, "later", func(w *worker) error {
			assert.NotSame(t, listed, w)
			assert.Equal(t, "later", w.Name())
			return nil
		}))
	}
	assert.Equal(t, "first", listed.Name())
	assert.Equal(t, safepoint.StateTerminated, listed.State())
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	s := quiet()
	w := s.Register("w")
	defer w.Close()
	var mu sync.Mutex
	work := func(w *worker) error {
		w.Poll()
		w.Blocking("x", func() {})
		w.Critical(w.Quiescent)
		w.Lock(&mu)
		mu.Unlock()
		return nil
	}
	// The count is the whole process's, and an earlier test's goroutine profile may still be being parsed.
	allocations := 1.0
	for try := 0; try < 100 && allocations > 0; try++ {
		allocations = testing.AllocsPerRun(1000, func() {
			_ = w.Enter(t.Context())
			_ = work(w)
			w.Leave()
			_ = s.Run(t.Context(), "r", work)
		})
	}
	assert.Zero(t, allocations)
}

func TestABurstOfRunsIsGivenBack(t *testing.T) {
	const burst = 5000
	s := quiet()
	collected := make(chan struct{}, burst)
	var inside, all sync.WaitGroup
	inside.Add(burst)
	for range burst {
		all.Go(func() {
			_ = s.Run(bg, "burst", func(w *worker) error {
				runtime.AddCleanup(w, func(struct{}) { collected <- struct{}{} }, struct{}{})
				inside.Done()
				inside.Wait()
				return nil
			})
		})
	}
	all.Wait()
	testutil.Until(t, "the workers are collected", func() bool {
		runtime.GC()
		return len(collected) >= burst-300*runtime.GOMAXPROCS(0)
	})
	runtime.KeepAlive(s)
}

func TestEveryMethodOfAZeroValueSaysToCallNew(t *testing.T) {
	for _, ctx := range []context.Context{bg, testutil.Cancelled()} {
		for _, typ := range []reflect.Type{reflect.TypeFor[safepoint.Synchronizer](), reflect.TypeFor[worker]()} {
			for method := range reflect.PointerTo(typ).Methods() {
				if slices.Contains([]string{"AskForSample", "Word", "LastPause"}, method.Name) { // only tests have these
					continue
				}
				args := []reflect.Value{reflect.New(typ)}
				for _, in := range slices.Collect(method.Type.Ins())[1:] {
					switch {
					case in == reflect.TypeFor[context.Context]():
						args = append(args, reflect.ValueOf(ctx))
					case in.Kind() == reflect.Func:
						args = append(args, reflect.MakeFunc(in, func([]reflect.Value) []reflect.Value { panic("it was called") }))
					default:
						args = append(args, reflect.Zero(in))
					}
				}
				want := "zero " + typ.Name() + ": call safepoint.New"
				assert.Contains(t, testutil.PanicText(func() { method.Func.Call(args) }), want, method.Name)
			}
		}
	}
}

func TestRunsThatAlternateNamesDoNotAllocate(t *testing.T) {
	s := quiet()
	assert.Zero(t, testing.AllocsPerRun(1000, func() {
		for _, name := range []string{"get", "put"} {
			_ = s.Run(bg, name, func(*worker) error { return nil })
		}
	}))
}

func TestReadingTheStatusChangesNoWorker(t *testing.T) {
	testutil.SetProcs(t, 2)
	s := quiet()
	c := newCrew(t, s)
	var reads atomic.Int64
	require.NoError(t, s.Run(bg, "w", func(w *worker) error {
		before := w.Word()
		c.repeat(func() {
			stats.Read(1000)
			for range 1000 {
				_, _ = w.Name(), w.State()
			}
			reads.Add(1)
		})
		for changed := false; !changed && reads.Load() < 1000; {
			changed = w.Word() != before
			if changed {
				t.Error("a read changed the worker's word")
			}
		}
		c.stop()
		return nil
	}))
}
