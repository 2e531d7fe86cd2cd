package runtime_test

import (
	"context"
	"errors"
	"math/rand/v2"
	goruntime "runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/runtime"
)

// A stress offers tasks that do everything a task can, while others steer them and close the runtime.
type stress struct {
	t      *testing.T
	rt     *runtime.Runtime
	groups []*runtime.Group
	work   func()

	ended   atomic.Int64
	inside  atomic.Int64 // tasks whose functions have begun and not returned
	running atomic.Int64 // of those, the ones that a stop must not find
	mutex   chanMutex
}

// A chanMutex can be waited for in a bubble.
type chanMutex chan struct{}

func (m chanMutex) Lock()   { m <- struct{}{} }
func (m chanMutex) Unlock() { <-m }

func (m chanMutex) TryLock() bool {
	select {
	case m <- struct{}{}:
		return true
	default:
		return false
	}
}

// offer runs one task, and checks that it runs once or has an error.
func (s *stress) offer(ctx context.Context, seed uint64, depth int) {
	random := rand.New(rand.NewPCG(seed, 0))
	g, calls := s.groups[random.IntN(len(s.groups))], 0
	fn := func(w *worker) error {
		calls++
		s.inside.Add(1)
		defer s.inside.Add(-1)
		for range 4 {
			s.step(w, random, depth)
		}
		return nil
	}
	var err error
	if depth > 0 || random.IntN(2) == 0 {
		err = g.Run(ctx, "run", fn)
	} else {
		var task *runtime.Task
		task, err = g.Go(ctx, "go", fn)
		if err == nil {
			err = task.Wait(bg)
		}
	}
	assert.Equal(s.t, err == nil, calls == 1, "exactly once, or an error: %v", err)
	assert.True(s.t, err == nil || errors.Is(err, runtime.ErrClosed) || errors.Is(err, context.Canceled), err)
	s.ended.Add(1)
}

func (s *stress) step(w *worker, random *rand.Rand, depth int) {
	s.running.Add(1)
	goruntime.Gosched()
	s.running.Add(-1)
	switch action := random.IntN(24); {
	case action == 0:
		time.Sleep(3 * time.Millisecond) // long enough for a loan
	case action < 4:
		w.Blocking("test", goruntime.Gosched)
	case action < 7:
		w.Lock(s.mutex)
		goruntime.Gosched()
		s.mutex.Unlock()
	case action < 9 && depth < 2:
		s.offer(w.Context(), random.Uint64(), depth+1)
	case action < 12 && depth < 2:
		var children sync.WaitGroup
		ctx := w.Context()
		for _, seed := range []uint64{random.Uint64(), random.Uint64()} {
			children.Go(func() { s.offer(ctx, seed, depth+1) })
		}
		if action == 9 {
			w.Blocking("children", children.Wait)
		} else {
			w.Blocking("before the children", goruntime.Gosched)
			children.Wait()
		}
	default:
		s.work()
		w.Poll()
	}
}

func (s *stress) steer(random *rand.Rand) {
	tasks := s.rt.Tasks()
	switch action := random.IntN(5); {
	case action == 0:
		g := s.groups[random.IntN(len(s.groups))]
		g.Suspend()
		defer g.Resume()
	case action == 1 && len(tasks) > 0:
		task := tasks[random.IntN(len(tasks))]
		task.Suspend()
		defer task.Resume()
	case action == 2 && len(tasks) > 0:
		tasks[random.IntN(len(tasks))].Cancel(nil)
	}
	time.Sleep(300 * time.Microsecond)
	if random.IntN(4) == 0 {
		assert.NoError(s.t, s.rt.StopTheWorld(testutil.Within(s.t, time.Minute), "op", func(context.Context) error {
			assert.Zero(s.t, s.running.Load())
			return nil
		}))
	}
}

// runStress closes the runtime once so many tasks have ended. work uses up a slice.
func runStress(t *testing.T, seed uint64, tasks int64, work func()) {
	defer func() {
		if t.Failed() {
			t.Log("seed", seed)
		}
	}()
	rt := newRuntime(t, runtime.WithSlots(2), runtime.WithSlice(shortSlice), runtime.WithLoans(int(seed%3)), runtime.WithDemand(0, 0))
	s := &stress{t: t, rt: rt, work: work, mutex: make(chanMutex, 1), groups: []*runtime.Group{
		rt.NewGroup("a", runtime.WithWeight(3)), rt.NewGroup("b", runtime.WithSlotLimit(1)), rt.NewGroup("c", runtime.WithSlotLimit(2)),
	}}
	var closed atomic.Bool
	var wg sync.WaitGroup
	for i := range uint64(6) {
		wg.Go(func() {
			for random := rand.New(rand.NewPCG(seed, i)); !closed.Load(); time.Sleep(shortSlice) {
				if i == 0 {
					s.steer(random)
				} else {
					s.offer(bg, random.Uint64(), 0)
				}
			}
		})
	}
	testutil.Until(t, "enough tasks have ended", func() bool { return s.ended.Load() >= tasks })
	assert.NoError(t, rt.Close(testutil.Within(t, time.Minute)))
	assert.Zero(t, s.inside.Load())
	closed.Store(true)
	wg.Wait()
}

func TestLoansChildrenSuspensionStopsAndClose(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		for seed := range uint64(6) {
			runStress(t, rand.Uint64N(1000)*6+seed, 100, func() { burn(shortSlice) })
		}
	})
}
