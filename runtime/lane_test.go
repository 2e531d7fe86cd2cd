package runtime_test

import (
	"context"
	"errors"
	"math/rand/v2"
	goruntime "runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/runtime"
)

// withLease calls fn with a runtime whose one slot is leased to its one lane. The bubble's
// time stands still, so the monitor leaves it there.
func withLease(t *testing.T, fn func(*testing.T, *runtime.Runtime)) {
	testutil.SetProcs(t, 1)
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime(t)
		require.NoError(t, rt.Run(bg, "first", nothing))
		fn(t, rt)
	})
}

// inLane starts a Run that waits in its lane until goOn is closed, and then polls and
// returns its context's error.
func inLane(t *testing.T, rt *runtime.Runtime, g *runtime.Group, blocks bool) (goOn chan struct{}, result chan error) {
	goOn, result = make(chan struct{}), make(chan error, 1)
	go func() {
		result <- g.Run(bg, "in lane", func(w *worker) error {
			if blocks {
				w.Blocking("test", func() { <-goOn })
			} else {
				<-goOn
			}
			w.Poll()
			return w.Context().Err()
		})
	}()
	synctest.Wait()
	assert.Equal(t, 1, rt.InLane())
	return goOn, result
}

func TestWithAFreeSlotARunNeedsNoSharedLock(t *testing.T) {
	withLease(t, func(t *testing.T, rt *runtime.Runtime) {
		rt.WhileLocked(func() {
			for range 3 {
				assert.NoError(t, rt.Run(bg, "request", func(w *worker) error {
					w.Blocking("read", func() {})
					return w.Context().Err()
				}))
			}
		})
	})
}

func TestATaskInALaneIsLikeAnyOther(t *testing.T) {
	for state, blocks := range map[string]bool{"running": false, "blocked": true} {
		try := func(name string, fn func(t *testing.T, rt *runtime.Runtime, g *runtime.Group, goOn func(), result chan error)) {
			t.Run(state+"/"+name, func(t *testing.T) {
				withLease(t, func(t *testing.T, rt *runtime.Runtime) {
					g := rt.NewGroup("g")
					goOn, result := inLane(t, rt, g, blocks)
					fn(t, rt, g, func() { close(goOn); synctest.Wait() }, result)
				})
			})
		}
		try("Tasks", func(t *testing.T, rt *runtime.Runtime, _ *runtime.Group, goOn func(), result chan error) {
			tasks := rt.Tasks()
			require.Len(t, tasks, 1)
			assert.Equal(t, state, tasks[0].State().String())
			goOn()
			assert.NoError(t, errors.Join(<-result, tasks[0].Wait(bg)))
		})
		try("Stats", func(t *testing.T, rt *runtime.Runtime, _ *runtime.Group, goOn func(), _ chan error) {
			assert.Equal(t, runtime.Stats{Slots: 1, Tasks: 1, Running: map[bool]int{false: 1}[blocks]}, rt.Stats())
			goOn()
		})
		try("Cancel", func(t *testing.T, _ *runtime.Runtime, g *runtime.Group, goOn func(), result chan error) {
			cause := errors.New("evicted")
			g.Cancel(cause)
			goOn()
			assert.ErrorIs(t, <-result, cause)
		})
		try("Suspend", func(t *testing.T, _ *runtime.Runtime, g *runtime.Group, goOn func(), result chan error) {
			g.Suspend()
			goOn()
			assert.Empty(t, result)
			g.Resume()
			assert.NoError(t, <-result)
		})
		try("Close", func(t *testing.T, rt *runtime.Runtime, _ *runtime.Group, goOn func(), result chan error) {
			closed := make(chan error, 1)
			go func() { closed <- rt.Close(bg) }()
			synctest.Wait()
			assert.Empty(t, closed)
			assert.ErrorIs(t, rt.Run(bg, "late", nothing), runtime.ErrClosed)
			goOn()
			assert.NoError(t, errors.Join(<-result, <-closed))
		})
		try("another task", func(t *testing.T, rt *runtime.Runtime, _ *runtime.Group, goOn func(), _ chan error) {
			other := start(t, rt, "other", nothing)
			synctest.Wait()
			assert.Equal(t, blocks, other.State() == runtime.TaskDone, "it gets the slot at once if that is idle, and never beside its holder")
			assert.NoError(t, other.Wait(bg), "or else a loan")
			goOn()
		})
	}
}

func TestALaneStartsNoTaskOfAGroupThatIsRestricted(t *testing.T) {
	withLease(t, func(t *testing.T, rt *runtime.Runtime) {
		cancelled, suspended, limited := rt.NewGroup("cancelled"), rt.NewGroup("suspended"), rt.NewGroup("limited", runtime.WithSlotLimit(1))
		cancelled.Cancel(nil)
		suspended.Suspend()
		for g, want := range map[*runtime.Group]error{cancelled: context.Canceled, suspended: context.DeadlineExceeded, limited: nil} {
			require.NoError(t, rt.Run(bg, "leaves a lease", nothing))
			assert.ErrorIs(t, g.Run(testutil.Within(t, time.Second), "restricted", func(*worker) error {
				assert.Zero(t, rt.InLane())
				return nil
			}), want, g.Name())
		}
	})
}

func TestAHandleReachesATaskThatHasMovedToALane(t *testing.T) {
	withLease(t, func(t *testing.T, rt *runtime.Runtime) {
		task := start(t, rt, "sleeper", func(w *worker) error { return w.Sleep(w.Context(), time.Hour) })
		synctest.Wait()
		require.Equal(t, 1, rt.InLane())
		task.Cancel(nil)
		assert.ErrorIs(t, task.Wait(bg), context.Canceled)
	})
}

// Few enough tasks that slots are often free, so that they keep moving between lanes and the scheduler.
func TestLanesUnderStress(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		const slots = 4
		rt := newRuntime(t, runtime.WithSlots(slots), runtime.WithLoans(0))
		g, running := rt.NewGroup("g"), &gauge{t: t, limit: slots}
		var inLanes atomic.Int64
		var wg sync.WaitGroup
		for seed := range uint64(slots + 1) {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for i := 0; i < 1000 || inLanes.Load() < 100; i++ {
					calls := 0
					fn := func(w *worker) error {
						calls++
						inLanes.Add(int64(rt.InLane()))
						for range 3 {
							running.visit()
							w.Blocking("x", goruntime.Gosched)
						}
						return nil
					}
					switch random.IntN(40) {
					case 0:
						g.Suspend()
						g.Resume()
					case 1:
						for _, task := range rt.Tasks() {
							task.Suspend()
							task.Resume()
						}
					case 2:
						assert.NoError(t, rt.StopTheWorld(bg, "op", func(context.Context) error { return nil }))
					}
					if random.IntN(4) == 0 {
						task := start(t, g, "go", fn)
						task.Times()
						assert.NoError(t, task.Wait(bg))
					} else {
						assert.NoError(t, g.Run(bg, "run", fn))
					}
					assert.Equal(t, 1, calls)
				}
			})
		}
		wg.Wait()
	})
}

// offTick is a long wait that ends between two ticks of the monitor, each of which ends the leases.
const offTick = 10*time.Millisecond + time.Microsecond

// mustWait checks that a Run gets no slot while the bubble's time stands still.
func mustWait(t *testing.T, rt *runtime.Runtime) {
	t.Helper()
	var ran atomic.Bool
	go func() { _ = rt.Run(bg, "one too many", func(*worker) error { ran.Store(true); return nil }) }()
	synctest.Wait()
	assert.False(t, ran.Load(), "a task started while every slot was held")
}

func TestALeaseDoesNotOutlastALoan(t *testing.T) {
	testutil.SetProcs(t, 1)
	synctest.Test(t, func(t *testing.T) {
		rt, poll := newRuntime(t, runtime.WithSlots(2), runtime.WithSlice(time.Hour)), make(chan struct{})
		start(t, rt, "stuck", func(w *worker) error {
			<-poll
			w.Poll()
			return stick(w)
		})
		time.Sleep(10 * offTick)
		require.Equal(t, 1, rt.Stats().Loans)
		require.NoError(t, rt.Run(bg, "leaves a lease", nothing))
		start(t, rt, "on the loan", stick)
		close(poll)
		synctest.Wait()
		mustWait(t, rt)
	})
}

func TestALeaseMakesWayForAParentThatGetsItsSlotBack(t *testing.T) {
	withLease(t, func(t *testing.T, rt *runtime.Runtime) {
		suspended := rt.NewGroup("suspended")
		suspended.Suspend()
		assert.NoError(t, rt.Run(bg, "parent", func(w *worker) error {
			ctx, cancel := context.WithCancel(w.Context())
			go func() { _ = suspended.Run(ctx, "last child", nothing) }()
			synctest.Wait()
			err := rt.Run(ctx, "leaves a lease", nothing)
			cancel()
			synctest.Wait()
			mustWait(t, rt)
			return err
		}))
	})
}

// use lets d pass in the bubble, and at least as much on the scheduler's clock, which may be the processor's.
func use(d time.Duration) {
	until := clock.Now() + clock.Current().Ticks(d)
	for time.Sleep(d); clock.Now() < until; {
		continue
	}
}

// A turns records the order in which tasks run, each for a slice.
type turns struct{ order []string }

func (s *turns) take(w *worker) error {
	s.order = append(s.order, w.Name())
	use(500 * time.Microsecond)
	return nil
}

func TestAGroupThatStartsInALaneHasSavedNothingUp(t *testing.T) {
	testutil.SetProcs(t, 1)
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime(t, runtime.WithLoans(0))
		require.NoError(t, rt.Run(bg, "old", func(*worker) error { use(offTick); return nil }))
		g := rt.NewGroup("new")
		goOn, _ := inLane(t, rt, g, false)
		var s turns
		for range 4 {
			start(t, rt, "old", s.take)
			start(t, g, "new", s.take)
		}
		close(goOn)
		require.NoError(t, rt.Close(bg))
		assert.Contains(t, s.order[:2], "old", s.order)
	})
}

func TestATaskThatResumesInALaneIsChargedAsOneThatHasWaited(t *testing.T) {
	for name, claimed := range map[string]bool{"lane": false, "scheduler": true} {
		t.Run(name, func(t *testing.T) {
			testutil.SetProcs(t, 1)
			synctest.Test(t, func(t *testing.T) {
				rt := newRuntime(t, runtime.WithLoans(0))
				began := clock.Now()
				start(t, rt, "long", func(w *worker) error {
					w.Blocking("test", func() {
						if claimed {
							rt.Tasks()
						}
					})
					use(clock.Current().Duration(clock.Now()-began) + offTick) // longer than it ran before
					return nil
				})
				synctest.Wait()
				var s turns
				start(t, rt, "unstarted", s.take)
				require.NoError(t, errors.Join(rt.Run(bg, "woken", s.take), rt.Close(bg)))
				assert.Equal(t, []string{"unstarted", "woken"}, s.order)
			})
		})
	}
}

func TestOnlyAnOrdinaryTaskBlocksInALane(t *testing.T) {
	blocks := func(rt *runtime.Runtime, inLane *int, undo func()) func(*worker) error {
		return func(w *worker) error {
			w.Blocking("test", func() { *inLane = rt.InLane(); undo() })
			return nil
		}
	}
	try := func(name string, want int, fn func(rt *runtime.Runtime, self *runtime.Task, w *worker, inLane *int) error) {
		t.Run(name, func(t *testing.T) {
			withLease(t, func(t *testing.T, rt *runtime.Runtime) {
				inLane := -1
				assert.NoError(t, rt.Run(bg, name, func(w *worker) error { return fn(rt, rt.Tasks()[0], w, &inLane) }))
				assert.Equal(t, want, inLane)
			})
		})
	}
	try("ordinary", 1, func(rt *runtime.Runtime, _ *runtime.Task, w *worker, inLane *int) error {
		return blocks(rt, inLane, func() {})(w)
	})
	try("cancelled", 0, func(rt *runtime.Runtime, self *runtime.Task, w *worker, inLane *int) error {
		self.Cancel(nil)
		return blocks(rt, inLane, func() {})(w)
	})
	try("suspended", 0, func(rt *runtime.Runtime, self *runtime.Task, w *worker, inLane *int) error {
		self.Suspend()
		return blocks(rt, inLane, self.Resume)(w)
	})
	try("nested", 0, func(rt *runtime.Runtime, _ *runtime.Task, w *worker, inLane *int) error {
		return rt.Run(w.Context(), "child", blocks(rt, inLane, func() {}))
	})
	try("closing", 0, func(rt *runtime.Runtime, _ *runtime.Task, w *worker, inLane *int) error {
		go func() { _ = rt.Close(bg) }()
		synctest.Wait()
		return blocks(rt, inLane, func() {})(w)
	})
}

func TestNoLeaseIsOutWhileTheMonitorRests(t *testing.T) {
	withLease(t, func(t *testing.T, rt *runtime.Runtime) {
		notInLane := func(*worker) error {
			assert.Zero(t, rt.InLane())
			time.Sleep(10 * offTick) // it is stuck, so the monitor stops
			return nil
		}
		time.Sleep(offTick)
		assert.NoError(t, rt.Run(bg, "after an idle spell", notInLane))
		assert.NoError(t, rt.Run(bg, "after a stuck task", notInLane))
	})
}

func TestANestedRunTakesTheSlotOfAParentInALane(t *testing.T) {
	testutil.SetProcs(t, 1)
	for _, claimed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			rt := newRuntime(t, runtime.WithSlots(2))
			require.NoError(t, rt.Run(bg, "leaves a lease", nothing))
			assert.NoError(t, rt.Run(bg, "parent", func(w *worker) error {
				if claimed {
					rt.Tasks()
					assert.NoError(t, rt.Run(bg, "leaves a lease that the child could take", nothing))
				}
				return rt.Run(w.Context(), "child", func(*worker) error {
					assert.Equal(t, runtime.Stats{Slots: 2, Running: 1, Tasks: 2}, rt.Stats())
					return nil
				})
			}))
		})
	}
}

func TestATaskInALaneIsPausedByAStop(t *testing.T) {
	withLease(t, func(t *testing.T, rt *runtime.Runtime) {
		assert.NoError(t, rt.StopTheWorld(bg, "op", func(context.Context) error {
			go func() { _ = rt.Run(bg, "held", nothing) }()
			synctest.Wait()
			assert.Equal(t, runtime.TaskPaused, rt.Tasks()[0].State())
			return nil
		}))
	})
}

func TestASliceEndsInALane(t *testing.T) {
	withLease(t, func(t *testing.T, rt *runtime.Runtime) {
		assert.NoError(t, rt.Run(bg, "long", func(w *worker) error {
			use(600 * time.Microsecond) // past its slice, and short of a tick
			w.Poll()
			assert.Zero(t, rt.InLane())
			return nil
		}))
	})
}

func TestAContextEndsWithItsTaskInALane(t *testing.T) {
	withLease(t, func(t *testing.T, rt *runtime.Runtime) {
		var ctx context.Context
		require.NoError(t, rt.Run(bg, "request", func(w *worker) error { ctx = w.Context(); return nil }))
		assert.Error(t, ctx.Err())
	})
}

func TestLanesLeaveTheQueueLimitAsItWas(t *testing.T) {
	withLease(t, func(t *testing.T, rt *runtime.Runtime) {
		g := rt.NewGroup("g", runtime.WithQueueLimit(1))
		goOn, _ := inLane(t, rt, g, false)
		defer close(goOn)
		rt.Tasks()
		start(t, g, "fits", nothing)
		_, err := g.Go(bg, "does not", nothing)
		assert.ErrorIs(t, err, runtime.ErrOverloaded)
	})
}
