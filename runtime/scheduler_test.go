package runtime_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	goruntime "runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/runtime"
)

// A gauge fails its test if too many are inside at once.
type gauge struct {
	t     *testing.T
	limit int64
	n     atomic.Int64
}

func (g *gauge) visit() {
	if g.n.Add(1) > g.limit {
		g.t.Errorf("more than %d run at once", g.limit)
	}
	goruntime.Gosched()
	g.n.Add(-1)
}

func TestEverythingAtOnce(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		rt := newRuntime(t, runtime.WithSlots(3), runtime.WithSlice(50*time.Microsecond), runtime.WithLoans(0))
		groups := []*runtime.Group{rt.NewGroup("a"), rt.NewGroup("b", runtime.WithWeight(3)), rt.NewGroup("c", runtime.WithSlotLimit(1))}
		all, limited := &gauge{t: t, limit: 3}, &gauge{t: t, limit: 1}
		var mu sync.Mutex
		stops, locked := 0, 0 // guarded by stops, and by mu
		var wg sync.WaitGroup
		for seed := range uint64(8) {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range 150 {
					g, steps := groups[random.IntN(3)], random.Perm(8)
					var calls atomic.Int64
					fn := func(w *worker) error {
						calls.Add(1)
						for _, step := range steps {
							all.visit()
							if g == groups[2] {
								limited.visit()
							}
							_ = stops // a read, for the race detector
							switch step {
							case 0:
								w.Blocking("x", goruntime.Gosched)
							case 1:
								w.Lock(&mu)
								locked++
								goruntime.Gosched()
								mu.Unlock()
							default:
								w.Poll()
							}
						}
						return nil
					}
					var err error
					if action := random.IntN(8); action == 0 {
						err = g.Run(testutil.Within(t, time.Duration(random.IntN(2000))*time.Microsecond), "run", fn)
					} else {
						task := start(t, g, "go", fn)
						goruntime.Gosched()
						switch action {
						case 1:
							task.Cancel(nil)
						case 2:
							task.Suspend()
							goruntime.Gosched()
							task.Resume()
						case 3:
							g.Suspend()
							_ = rt.Tasks()
							g.Resume()
						case 4:
							assert.NoError(t, rt.StopTheWorld(bg, "op", func(context.Context) error {
								mu.Lock()
								defer mu.Unlock()
								stops++
								assert.Zero(t, all.n.Load())
								return nil
							}))
						case 5:
							assert.NoError(t, rt.HandshakeAll(bg, "op", func(*worker) {}))
						}
						err = task.Wait(bg)
					}
					assert.Equal(t, err == nil, calls.Load() == 1, "exactly once, or an error: %v", err)
				}
			})
		}
		wg.Wait()
	})
}

func TestSlicesLetEveryTaskRunAndStopsWaitOnlyForSlots(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		rt := newRuntime(t, runtime.WithSlots(2), runtime.WithLoans(0))
		log := testutil.Listen(t, "safepoint.begin")
		rounds := make([]atomic.Int64, 100)
		for i := range rounds {
			start(t, rt, "busy", spin(&rounds[i]))
		}
		for i := range rounds {
			testutil.Until(t, "each has run", func() bool { return rounds[i].Load() > 0 })
		}
		awaitProgress(t, &rounds[0])
		for range 20 {
			require.NoError(t, rt.StopTheWorld(bg, "op", func(context.Context) error { return nil }))
		}
		for _, e := range log.Events() {
			assert.LessOrEqual(t, testutil.Field[int64](t, e, "running"), int64(2))
		}
	})
}

func TestNewTasksGoAheadWithoutStarvingOldOnes(t *testing.T) {
	const busy = 20
	rt := newRuntime(t, runtime.WithSlots(1), runtime.WithLoans(0))
	var turns atomic.Int64 // turns counts changes of the running busy task
	last := -1
	for i := range busy {
		start(t, rt, "busy", func(w *worker) error {
			for ; w.Context().Err() == nil; w.Poll() {
				if last != i {
					last = i
					turns.Add(1)
				}
			}
			return nil
		})
	}
	testutil.Until(t, "all have had turns", func() bool { return turns.Load() > 10*busy })

	var passed int64
	require.NoError(t, rt.Run(bg, "parent", func(w *worker) error {
		before := turns.Load()
		child := start(t, rt, "new", func(*worker) error { passed = turns.Load() - before; return nil })
		w.Blocking("wait", func() { assert.NoError(t, child.Wait(bg)) })
		return nil
	}))
	assert.Zero(t, passed)

	var over atomic.Bool
	var flood func(*worker) error
	flood = func(*worker) error {
		if !over.Load() {
			_, _ = rt.Go(bg, "flood", flood)
		}
		return nil
	}
	defer over.Store(true)
	start(t, rt, "flood", flood)
	start(t, rt, "flood", flood)
	before := turns.Load()
	testutil.Until(t, "busy tasks run in a flood of new ones", func() bool { return turns.Load() > before+2*busy })
}

func TestGroupsShareByWeight(t *testing.T) {
	rt := newRuntime(t, runtime.WithSlots(1), runtime.WithLoans(0))
	var rounds atomic.Int64
	groups := map[int][]*runtime.Task{}
	for weight, tasks := range map[int]int{1: 50, 2: 5, 4: 1} {
		g := rt.NewGroup(fmt.Sprint(weight), runtime.WithWeight(weight))
		for range tasks {
			groups[weight] = append(groups[weight], start(t, g, "busy", spin(&rounds)))
		}
	}
	used := func(weight int) (d time.Duration) {
		for _, task := range groups[weight] {
			d += task.Times().Run
		}
		return d / time.Duration(weight)
	}
	// Slot time is what is shared, so the ratio holds on any machine once enough has passed.
	testutil.Until(t, "shares are by weight", func() bool {
		least, most := min(used(1), used(2), used(4)), max(used(1), used(2), used(4))
		return least > 40*time.Millisecond && most < least*11/10
	})
}

func TestAFullQueueRefusesAtOnce(t *testing.T) {
	rt := newRuntime(t, runtime.WithDefaultGroup(runtime.WithQueueLimit(1000)))
	first := start(t, rt, "first", nothing)
	require.NoError(t, first.Wait(bg))
	first.Group().Suspend()
	goroutines := goruntime.NumGoroutine()
	var last *runtime.Task
	for range 1000 {
		last = start(t, rt, "queued", nothing)
	}
	assert.Less(t, goruntime.NumGoroutine(), goroutines+10)
	_, err := rt.Go(bg, "extra", nothing)
	require.ErrorIs(t, err, runtime.ErrOverloaded)
	assert.ErrorContains(t, err, `group "default" has 1000`)
	require.ErrorIs(t, rt.Run(bg, "extra", nothing), runtime.ErrOverloaded)
	require.NoError(t, rt.NewGroup("other").Run(bg, "elsewhere", nothing))
	last.Cancel(nil)
	start(t, rt, "fits", nothing)
}

func TestSlotsFollowGOMAXPROCS(t *testing.T) {
	testutil.SetProcs(t, 1)
	rt, fixed := newRuntime(t, runtime.WithLoans(0)), newRuntime(t, runtime.WithSlots(5))
	var started atomic.Int64
	for range 4 {
		start(t, rt, "stuck", func(w *worker) error { started.Add(1); return stick(w) })
	}
	testutil.Until(t, "one runs", func() bool { return started.Load() == 1 })
	goruntime.GOMAXPROCS(3)
	testutil.Until(t, "three run", func() bool { return started.Load() == 3 })
	assert.Equal(t, 3, rt.Stats().Slots)
	assert.Equal(t, 5, fixed.Stats().Slots)
}

func TestLoansUpToTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime(t, runtime.WithSlots(2), runtime.WithLoans(3))
		var tasks []*runtime.Task
		for range 10 {
			tasks = append(tasks, start(t, rt, "stuck", stick))
		}
		time.Sleep(5 * time.Second)
		assert.Equal(t, runtime.Stats{Slots: 2, Loans: 3, Running: 5, Queued: 5, Tasks: 10}, rt.Stats())
		for _, task := range tasks[1:] {
			task.Cancel(nil)
		}
		time.Sleep(5 * time.Second)
		assert.Equal(t, runtime.Stats{Slots: 2, Loans: 1, Running: 1, Tasks: 1}, rt.Stats())
	})
}

func TestALoanIsChargedToItsGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime(t, runtime.WithSlots(1))
		g := rt.NewGroup("careless", runtime.WithSlotLimit(1))
		start(t, g, "stuck", stick)
		sibling := start(t, g, "sibling", nothing)
		require.NoError(t, rt.Run(bg, "neighbour", nothing))
		time.Sleep(time.Second)
		assert.Equal(t, runtime.TaskQueued, sibling.State())
	})
}

func TestTasksThatNeverPollCannotWedgeTheQueue(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		rt := newRuntime(t, runtime.WithSlots(2))
		for range 2 {
			task := start(t, rt, "hog", func(w *worker) error {
				for ctx := w.Context(); ctx.Err() == nil; {
					continue
				}
				return nil
			})
			await(t, task, runtime.TaskRunning)
		}
		require.NoError(t, rt.Run(bg, "request", nothing))
	})
}

func TestAPlainMutexOwnedAtASlicesEndIsNoDeadlock(t *testing.T) {
	for name, limit := range map[string]int{"loans run out": 1000, "the group is at its limit": 1} {
		t.Run(name, func(t *testing.T) {
			testutil.EachProcs(t, func(t *testing.T) {
				rt := newRuntime(t, runtime.WithSlots(2), runtime.WithLoans(2))
				g := rt.NewGroup("g", runtime.WithSlotLimit(limit))
				var mu sync.Mutex
				var tasks []*runtime.Task
				for range 12 {
					tasks = append(tasks, start(t, g, "locker", func(w *worker) error {
						mu.Lock()
						defer mu.Unlock()
						for began := time.Now(); time.Since(began) < 2*time.Millisecond; {
							w.Poll()
						}
						return nil
					}))
				}
				for _, task := range tasks {
					require.NoError(t, task.Wait(testutil.Within(t, time.Minute)))
				}
			})
		})
	}
}

func TestNestedRunsNeedNoLoan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime(t, runtime.WithSlots(1), runtime.WithLoans(0))
		var nest func(depth int) func(*worker) error
		nest = func(depth int) func(*worker) error {
			return func(w *worker) error {
				if depth == 0 {
					return w.Sleep(bg, 10*time.Millisecond)
				}
				assert.NoError(t, rt.Run(w.Context(), "first", nothing))
				defer w.Poll()
				return rt.Run(w.Context(), "second", nest(depth-1))
			}
		}
		var wg sync.WaitGroup
		for range 5 {
			wg.Go(func() { assert.NoError(t, rt.Run(bg, "outer", nest(3))) })
		}
		wg.Wait()
	})
}

func TestLockIsNotStarvedByBusyTasks(t *testing.T) {
	rt := newRuntime(t, runtime.WithSlots(1))
	var mu sync.Mutex
	var rounds, greedy atomic.Int64
	start(t, rt, "busy", spin(&rounds))
	start(t, rt, "greedy", func(w *worker) (err error) {
		for err == nil {
			w.Lock(&mu)
			greedy.Add(1)
			err = w.Sleep(w.Context(), time.Millisecond)
			mu.Unlock()
		}
		return err
	})
	awaitProgress(t, &greedy)
	require.NoError(t, start(t, rt, "patient", func(w *worker) error {
		for range 5 {
			w.Lock(&mu)
			mu.Unlock()
		}
		return nil
	}).Wait(testutil.Within(t, time.Minute)))
}

func TestNestedRunsDoNotDefeatAStop(t *testing.T) {
	rt := newRuntime(t, runtime.WithSlots(2), runtime.WithLoans(0))
	log := testutil.Listen(t, "safepoint.begin")
	var children atomic.Int64
	child := func(w *worker) error {
		for began := time.Now(); time.Since(began) < 2*time.Millisecond; {
			w.Poll()
		}
		children.Add(1)
		return nil
	}
	for range 16 {
		start(t, rt, "parent", func(w *worker) (err error) {
			for ; err == nil; w.Poll() {
				err = rt.Run(w.Context(), "child", child)
			}
			return nil
		})
	}
	testutil.Until(t, "all have had turns", func() bool { return children.Load() > 32 })
	require.NoError(t, rt.StopTheWorld(bg, "op", func(context.Context) error { return nil }))
	assert.LessOrEqual(t, testutil.Field[int64](t, log.Events()[0], "running"), int64(4))
}

func TestALoopOfNestedRunsCannotWedgeTheQueue(t *testing.T) {
	rt := newRuntime(t, runtime.WithSlots(1))
	var children atomic.Int64
	start(t, rt, "never polls", func(w *worker) (err error) {
		for err == nil {
			err = rt.Run(w.Context(), "child", func(w *worker) error { children.Add(1); w.Poll(); return nil })
		}
		return nil
	})
	awaitProgress(t, &children)
	require.NoError(t, rt.NewGroup("other").Run(testutil.Within(t, time.Minute), "request", nothing))
}

func TestASuspendedTaskGivesUpAMutexThatItHasOnlyWon(t *testing.T) {
	rt := newRuntime(t, runtime.WithSlots(1), runtime.WithLoans(0))
	var mu sync.Mutex
	mu.Lock()
	waiter := start(t, rt, "waiter", func(w *worker) error { w.Lock(&mu); mu.Unlock(); return nil })
	await(t, waiter, runtime.TaskBlocked)
	await(t, start(t, rt, "slot user", stick), runtime.TaskRunning)
	mu.Unlock()
	await(t, waiter, runtime.TaskQueued)
	waiter.Suspend()
	testutil.Until(t, "the mutex is free", mu.TryLock)
	mu.Unlock()
}

func TestNewGroupsDoNotStarveOldOnes(t *testing.T) {
	rt := newRuntime(t, runtime.WithSlots(1), runtime.WithLoans(0))
	var rounds atomic.Int64
	old := start(t, rt.NewGroup("old"), "busy", spin(&rounds))
	var others time.Duration
	for others < 200*time.Millisecond {
		task := start(t, rt.NewGroup("fresh"), "request", func(w *worker) error {
			for began := time.Now(); time.Since(began) < 2*time.Millisecond; {
				w.Poll()
			}
			return nil
		})
		require.NoError(t, task.Wait(bg))
		others += task.Times().Run
	}
	assert.Greater(t, old.Times().Run, others/3)
}

// In a bubble the monitor does not tick, so only a read could notice the new processors.
func TestReadsChangeNothing(t *testing.T) {
	testutil.SetProcs(t, 1)
	inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
		start(t, rt, "runs", stick)
		queued := start(t, rt, "queued", stick)
		goruntime.GOMAXPROCS(2)
		for range 2 {
			assert.Equal(t, runtime.Stats{Slots: 2, Running: 1, Queued: 1, Tasks: 2}, rt.Stats())
			assert.Len(t, rt.Tasks(), 2)
			assert.Zero(t, queued.Times().Run)
			assert.EqualValues(t, 1, stats.Read(1).Queued)
			assert.Equal(t, runtime.TaskQueued, queued.State())
		}
	}, runtime.WithLoans(0))
}

func TestAnIdleRuntimeHasNoTimerOrFile(t *testing.T) {
	testutil.SetProcs(t, 1)
	rt := newRuntime(t)
	assert.True(t, rt.Asleep())
	require.NoError(t, rt.Run(bg, "t", func(w *worker) error {
		burn(time.Millisecond)
		w.Poll()
		return nil
	}))
	testutil.Until(t, "the monitor stops", rt.Asleep)
}

func TestTheMonitorEndsASliceWhosePollsSlowDown(t *testing.T) {
	inOneSlot(t, func(t *testing.T, rt *runtime.Runtime) {
		assert.NoError(t, rt.Run(bg, "slows down", func(w *worker) error {
			for range 5000 {
				w.Poll()
			}
			next := start(t, rt, "next", nothing)
			for range 3 {
				use(2 * time.Millisecond)
				w.Poll()
			}
			assert.Equal(t, runtime.TaskDone, next.State())
			return nil
		}))
	})
}

func TestSuspendStopsATaskAtItsNextSafePoint(t *testing.T) {
	for name, safePoint := range map[string]func(*worker){
		"Poll":     (*worker).Poll,
		"Blocking": func(w *worker) { w.Blocking("nothing", func() {}) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, rt *runtime.Runtime) {
				g := rt.NewGroup("g")
				for _, wholeGroup := range []bool{false, true} {
					goOn := make(chan struct{})
					task := start(t, g, "t", func(w *worker) error { <-goOn; safePoint(w); return nil })
					suspend, resume := task.Suspend, task.Resume
					if wholeGroup {
						suspend, resume = g.Suspend, g.Resume
					}
					synctest.Wait()
					suspend()
					close(goOn)
					synctest.Wait()
					assert.Equal(t, runtime.TaskSuspended, task.State())
					resume()
					assert.NotEqual(t, runtime.TaskQueued, task.State(), "it needs no tick of the monitor")
					assert.NoError(t, task.Wait(bg))
				}
			}, runtime.WithSlice(time.Hour))
		})
	}
}

func TestANewGroupHasNoHeadStart(t *testing.T) {
	inOneSlot(t, func(t *testing.T, rt *runtime.Runtime) {
		var order []string
		takeTurn := func(w *worker) error {
			order = append(order, w.Name())
			use(500 * time.Microsecond)
			return nil
		}
		require.NoError(t, rt.Run(bg, "old", func(*worker) error { use(10 * time.Millisecond); return nil }))
		first := start(t, rt.NewGroup("first"), "first", stick)
		g := rt.NewGroup("new")
		for range 4 {
			start(t, rt, "old", takeTurn)
			start(t, g, "new", takeTurn)
		}
		first.Cancel(nil)
		require.NoError(t, rt.Close(bg))
		assert.Contains(t, order[:2], "old", order)
	})
}

func TestARunGoesAheadOfTasksThatGoHasYetToStart(t *testing.T) {
	inOneSlot(t, func(t *testing.T, rt *runtime.Runtime) {
		first := start(t, rt, "first", stick)
		unstarted := start(t, rt, "unstarted", nothing)
		time.AfterFunc(time.Millisecond/2, func() { first.Cancel(nil) })
		assert.NoError(t, rt.Run(bg, "run", func(*worker) error {
			assert.Equal(t, runtime.TaskQueued, unstarted.State())
			return nil
		}))
	})
}

func TestATaskThatHasStartedLeavesRoomInTheQueue(t *testing.T) {
	inOneSlot(t, func(t *testing.T, rt *runtime.Runtime) {
		g := rt.NewGroup("g", runtime.WithQueueLimit(1))
		start(t, g, "runs", stick)
		start(t, g, "fits", nothing)
		_, err := g.Go(bg, "does not", nothing)
		assert.ErrorIs(t, err, runtime.ErrOverloaded)
	})
}

// turns records which tasks run, in order, each for one slice.
type turns struct{ names []string }

func (s *turns) take(w *worker) error {
	s.names = append(s.names, w.Name())
	use(500 * time.Microsecond)
	return nil
}

// The tests of shares measure slot time in a bubble, which a busy machine can stretch. So
// each passes if any of a few tries does. A scheduler that is wrong fails every try.
func onSomeTry(t *testing.T, try func(*testing.T, *runtime.Runtime) bool) {
	for passed, tries := false, 0; !passed; tries++ {
		require.Less(t, tries, 20)
		inOneSlot(t, func(t *testing.T, rt *runtime.Runtime) { passed = try(t, rt) })
	}
}

func TestAGroupThatWasIdleHasOnlyAShortHeadStart(t *testing.T) {
	onSomeTry(t, func(t *testing.T, rt *runtime.Runtime) bool {
		idle, busy := rt.NewGroup("idle"), rt.NewGroup("busy")
		require.NoError(t, idle.Run(bg, "once", nothing))
		require.NoError(t, busy.Run(bg, "long", func(*worker) error { use(30 * time.Millisecond); return nil }))
		var s turns
		for range 20 {
			start(t, idle, "idle", s.take)
			start(t, busy, "busy", s.take)
		}
		require.NoError(t, rt.Close(bg))
		return slices.Contains(s.names[:12], "busy")
	})
}

func TestAGroupMakesUpForOnlyPartOfALongStall(t *testing.T) {
	onSomeTry(t, func(t *testing.T, rt *runtime.Runtime) bool {
		rt.ShrinkMaxOveruse() // to 10 ms, so heavy then runs for about 70 ms, and not 150
		light, heavy := rt.NewGroup("light"), rt.NewGroup("heavy", runtime.WithWeight(3))
		var s turns
		start(t, light, "stalls", func(*worker) error { use(50 * time.Millisecond); return nil })
		start(t, light, "light", s.take)
		for range 10 {
			start(t, heavy, "heavy", func(w *worker) error { use(10 * time.Millisecond); return s.take(w) })
		}
		require.NoError(t, rt.Close(bg))
		return s.names[len(s.names)-1] == "heavy"
	})
}

func TestNewTasksGetFourTimesTheShareOfSlicedOnes(t *testing.T) {
	onSomeTry(t, func(t *testing.T, rt *runtime.Runtime) bool {
		var s turns
		start(t, rt, "sliced", func(w *worker) error {
			for ; len(s.names) < 50; w.Poll() {
				_ = s.take(w)
			}
			return nil
		})
		for range 50 {
			start(t, rt, "new", s.take)
		}
		require.NoError(t, rt.Close(bg))
		sliced := strings.Count(strings.Join(s.names[:50], " "), "sliced")
		return sliced >= 6 && sliced <= 14
	})
}

func TestAPauseUsesUpNoSlice(t *testing.T) {
	onSomeTry(t, func(t *testing.T, rt *runtime.Runtime) bool {
		var s turns
		require.NoError(t, rt.StopTheWorld(bg, "op", func(context.Context) error {
			start(t, rt, "held", func(w *worker) error { w.Poll(); return s.take(w) })
			go func() { assert.NoError(t, rt.Run(bg, "next", s.take)) }()
			synctest.Wait()
			use(2 * time.Millisecond)
			return nil
		}))
		require.NoError(t, rt.Close(bg))
		return s.names[0] == "held"
	})
}
