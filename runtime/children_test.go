package runtime_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/runtime"
)

// nests returns a task's function that runs child in g, and waits for it without saying so.
func nests(g *runtime.Group, child func(*worker) error) func(*worker) error {
	return func(w *worker) error { return g.Run(w.Context(), "child", child) }
}

func TestAChildTakesNoSlot(t *testing.T) {
	inOneSlot(t, func(t *testing.T, rt *runtime.Runtime) {
		g := rt.NewGroup("narrow", runtime.WithSlotLimit(1))
		began := time.Now()
		innermost := func(w *worker) error {
			assert.Equal(t, began, time.Now(), "it waited for the monitor")
			other := start(t, rt, "other", nothing)
			endSlice(w)
			w.Blocking("nothing", func() {})
			assert.Equal(t, runtime.Stats{Slots: 1, Running: 1, Queued: 1, Tasks: 4}, rt.Stats())
			for _, task := range rt.Tasks() {
				assert.Equal(t, task != other, task.State() == runtime.TaskRunning, task.Name())
			}
			return nil
		}
		assert.NoError(t, g.Run(bg, "parent", nests(g, func(w *worker) error {
			return rt.Synchronizer.Run(w.Context(), "a plain worker in between", nests(g, innermost))
		})))
	})
}

func TestFanOutNeedsNoLoan(t *testing.T) {
	inOneSlot(t, func(t *testing.T, rt *runtime.Runtime) {
		began := time.Now()
		assert.NoError(t, rt.Run(bg, "parent", func(w *worker) error {
			var wg sync.WaitGroup
			ctx := w.Context()
			for range 3 {
				wg.Go(func() {
					assert.NoError(t, rt.Run(ctx, "child", func(w *worker) error { return w.Sleep(bg, time.Second) }))
				})
			}
			wg.Wait()
			return nil
		}))
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestAChildQueuesOnceItsParentWaitsOrEnds(t *testing.T) {
	for name, leave := range map[string]func(*worker){
		"waits": func(w *worker) { _ = w.Sleep(w.Context(), time.Hour) },
		"ends":  func(*worker) {},
	} {
		t.Run(name, func(t *testing.T) {
			inOneSlot(t, func(t *testing.T, rt *runtime.Runtime) {
				started, goOn := make(chan struct{}), make(chan struct{})
				start(t, rt, "parent", func(w *worker) error {
					go rt.Run(context.WithoutCancel(w.Context()), "child", func(w *worker) error { //nolint:errcheck // it returns nil
						close(started)
						<-goOn
						endSlice(w)
						return nil
					})
					<-started
					leave(w)
					return nil
				})
				await(t, start(t, rt, "next", stick), runtime.TaskRunning)
				assert.Equal(t, runtime.TaskRunning, named(t, rt, "child").State())
				close(goOn)
				settle()
				assert.Equal(t, runtime.TaskQueued, named(t, rt, "child").State())
			})
		})
	}
}

// The child queues while its parent is in Blocking, and the parent then gets the only slot.
func TestAQueuedChildRunsWhenItsParentComesToWaitForIt(t *testing.T) {
	inOneSlot(t, func(t *testing.T, rt *runtime.Runtime) {
		var other *runtime.Task
		result, ran := make(chan error), false
		parent := start(t, rt, "parent", func(w *worker) error {
			w.Blocking("start", func() {
				other = start(t, rt, "other", stick)
				time.AfterFunc(time.Millisecond, func() {
					result <- rt.Run(w.Context(), "child", func(*worker) error { ran = true; return nil })
				})
			})
			return <-result
		})
		settle()
		require.Equal(t, 2, rt.Stats().Queued)
		other.Cancel(nil)
		settle()
		assert.Equal(t, runtime.TaskDone, parent.State())
		assert.True(t, ran)
	})
}

func TestAQueuedChildIsLeftAloneWhileItsParentPolls(t *testing.T) {
	inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
		var other *runtime.Task
		start(t, rt, "parent", func(w *worker) error {
			ctx := w.Context()
			w.Blocking("start", func() {
				other = start(t, rt, "other", stick)
				time.AfterFunc(time.Millisecond, func() { _ = rt.Run(ctx, "child", nothing) })
			})
			for ; ctx.Err() == nil; w.Poll() {
				time.Sleep(300 * time.Microsecond)
			}
			return nil
		})
		settle()
		other.Cancel(nil)
		settle()
		assert.Equal(t, runtime.TaskQueued, named(t, rt, "child").State())
	}, runtime.WithSlots(1), runtime.WithLoans(0), runtime.WithSlice(time.Hour))
}

func TestAChildObeysAnotherGroupUnlessAStopWaitsForItsParent(t *testing.T) {
	for name, restrict := range map[string]func(*testing.T, *runtime.Group) (lift func()){
		"suspended": func(_ *testing.T, g *runtime.Group) func() { g.Suspend(); return g.Resume },
		"full": func(t *testing.T, g *runtime.Group) func() {
			fills := start(t, g, "fills", func(w *worker) error {
				for ctx := w.Context(); ctx.Err() == nil; w.Poll() {
					time.Sleep(300 * time.Microsecond)
				}
				return nil
			})
			return func() { fills.Cancel(nil) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
				g := rt.NewGroup("g", runtime.WithSlotLimit(1))
				lift := restrict(t, g)
				first := start(t, rt, "first", nests(g, nothing))
				settle()
				require.Equal(t, runtime.TaskRunning, first.State())
				require.NoError(t, stop(rt))
				require.NoError(t, first.Wait(bg))

				second := start(t, rt, "second", nests(g, nothing))
				settle()
				require.Equal(t, runtime.TaskRunning, second.State())
				lift()
				settle()
				assert.Equal(t, runtime.TaskDone, second.State())
			}, runtime.WithSlots(2), runtime.WithLoans(0), runtime.WithSlice(time.Hour))
		})
	}
}

func TestAStopReachesTheChildOfAStuckParent(t *testing.T) {
	inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
		start(t, rt, "parent", nests(rt.NewGroup("g"), func(w *worker) error {
			named(t, rt, "child").Suspend()
			w.Poll()
			return nil
		}))
		settle()
		require.Equal(t, runtime.TaskSuspended, named(t, rt, "child").State())
		require.Equal(t, 1, rt.Stats().Loans)
		assert.NoError(t, stop(rt))
	})
}

func TestAChildCountsTowardAnotherGroupsLimitAndNotItsParents(t *testing.T) {
	inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
		own, other := rt.NewGroup("own", runtime.WithSlotLimit(2)), rt.NewGroup("other", runtime.WithSlotLimit(1))
		start(t, own, "parent", nests(own, nests(other, stick)))
		synctest.Wait()
		assert.Equal(t, runtime.TaskRunning, start(t, own, "fits", stick).State())
		assert.Equal(t, runtime.TaskQueued, start(t, other, "does not", stick).State())
	}, runtime.WithSlots(4), runtime.WithLoans(0))
}

func TestGroupsThatAreFullOfEachOthersParentsDoNotDeadlock(t *testing.T) {
	inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
		a, b := rt.NewGroup("a", runtime.WithSlotLimit(1)), rt.NewGroup("b", runtime.WithSlotLimit(1))
		for from, to := range map[*runtime.Group]*runtime.Group{a: b, b: a} {
			start(t, from, "parent", func(w *worker) error {
				time.Sleep(time.Millisecond)
				return nests(to, nothing)(w)
			})
		}
		settle()
		assert.Empty(t, rt.Tasks())
	}, runtime.WithSlots(2), runtime.WithLoans(0))
}

func TestAChildFinishesSoThatItsSuspendedParentCanStop(t *testing.T) {
	inOneSlot(t, func(t *testing.T, rt *runtime.Runtime) {
		g := rt.NewGroup("g")
		parent := start(t, g, "parent", func(w *worker) error {
			defer w.Poll()
			return nests(g, func(w *worker) error {
				g.Suspend()
				w.Poll()
				return nil
			})(w)
		})
		settle()
		assert.Equal(t, []*runtime.Task{parent}, rt.Tasks())
		assert.Equal(t, runtime.TaskSuspended, parent.State())
	})
}

func TestACancelledGroupRefusesAChild(t *testing.T) {
	rt := newRuntime(t)
	g := rt.NewGroup("g")
	g.Cancel(errCause)
	assert.ErrorIs(t, rt.Run(bg, "parent", nests(g, nothing)), errCause)
}

func TestATaskOfAnotherRuntimeIsNoParent(t *testing.T) {
	outer, inner := newRuntime(t), newRuntime(t)
	assert.NoError(t, outer.Run(bg, "outer", nests(inner.NewGroup("g"), func(*worker) error {
		assert.Equal(t, 1, inner.Stats().Running)
		return nil
	})))
}

func TestFanOutDoesNotDefeatAStop(t *testing.T) {
	inOneSlot(t, func(t *testing.T, rt *runtime.Runtime) {
		var children atomic.Int64
		child := func(w *worker) error {
			children.Add(1)
			endSlice(w)
			return w.Sleep(bg, 3*time.Millisecond)
		}
		for range 4 {
			start(t, rt, "parent", func(w *worker) (err error) {
				for ctx := w.Context(); err == nil; w.Poll() {
					results := make(chan error)
					for range 2 {
						go func() { results <- rt.Run(ctx, "child", child) }()
					}
					err = errors.Join(<-results, <-results)
				}
				return nil
			})
		}
		for range 10 {
			awaitProgress(t, &children)
			require.NoError(t, stop(rt))
		}
	})
}

func TestAChildMayWaitForATaskThatNeedsItsParentsSlot(t *testing.T) {
	for name, option := range map[string]runtime.Option{
		"the only slot":         runtime.WithSlots(1),
		"the group's only slot": runtime.WithDefaultGroup(runtime.WithSlotLimit(1)),
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
				mutex := make(chanMutex, 1)
				owner := start(t, rt, "owner", func(w *worker) error {
					w.Lock(mutex)
					defer mutex.Unlock()
					return w.Sleep(bg, 10*time.Millisecond)
				})
				synctest.Wait()
				start(t, rt, "parent", nests(owner.Group(), func(w *worker) error {
					w.Lock(mutex)
					mutex.Unlock()
					return nil
				}))
				settle()
				assert.Empty(t, rt.Tasks())
			}, runtime.WithSlots(2), option, runtime.WithLoans(0))
		})
	}
}

func TestAParentWhoseChildSleepsLetsTheMonitorSleep(t *testing.T) {
	inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
		start(t, rt, "parent", nests(rt.NewGroup("g"), func(w *worker) error { return w.Sleep(w.Context(), time.Hour) }))
		settle()
		assert.True(t, rt.Asleep())
	})
}
