//go:build explore

package safepoint_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/safepoint"
)

var (
	seeds     = flag.Uint64("seeds", 1500, "how many schedules to explore")
	firstSeed = flag.Uint64("seed", 0, "the first schedule's seed")
)

// A model is the checker's own account of who is doing what. Workers and operations
// report to it from inside the real protocol.
type model struct {
	t  *testing.T
	mu sync.Mutex

	running  map[*worker]bool
	stays    map[*worker]int // the number of its current stay, while it may hold old data
	lastStay int
	stopped  bool
	visiting *worker
}

func (m *model) check(ok bool, broken string) {
	if !ok {
		m.t.Error(broken)
	}
}

func (m *model) step(fn func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	fn()
}

// work is what a worker does between two safe points.
func (m *model) work(w *worker) {
	m.step(func() {
		m.check(!m.stopped, "a worker runs during a stop")
		m.check(m.visiting != w, "a worker runs during its callback")
		m.running[w] = true
		if m.stays[w] == 0 {
			m.lastStay++
			m.stays[w] = m.lastStay
		}
	})
	explore.Yield()
	m.step(func() { delete(m.running, w) })
}

func (m *model) letGo(w *worker) { m.step(func() { delete(m.stays, w) }) }

func (m *model) stop(context.Context) error {
	m.step(func() {
		m.check(len(m.running) == 0, "a stop's function runs while a worker does")
		m.check(!m.stopped && m.visiting == nil, "a stop's function overlaps another, or a callback")
		m.stopped = true
	})
	explore.Yield()
	m.step(func() { m.stopped = false })
	return nil
}

func (m *model) visit(w *worker) {
	m.step(func() {
		m.check(!m.running[w], "a callback runs while its target does")
		m.check(!m.stopped && m.visiting == nil, "a callback overlaps another, or a stop")
		m.visiting = w
	})
	explore.Yield()
	m.step(func() { m.visiting = nil })
}

// grace returns a check that every stay in progress now has ended.
func (m *model) grace() func() {
	var began int
	m.step(func() { began = m.lastStay })
	return func() {
		m.step(func() {
			for _, stay := range m.stays {
				m.check(stay > began, "a grace period ended before a worker that it began after")
			}
		})
	}
}

type scenario struct {
	*model
	s          *safepoint.Synchronizer
	mutex      chanMutex
	registered []*worker
	wg         sync.WaitGroup
}

func (sc *scenario) stay(w *worker, random *rand.Rand, depth int) {
	defer sc.letGo(w)
	for range random.IntN(5) {
		sc.work(w)
		switch random.IntN(8) {
		case 0:
			w.Blocking("x", explore.Yield)
		case 1:
			w.Lock(sc.mutex)
			sc.work(w)
			sc.mutex.Unlock()
		case 2:
			sc.letGo(w)
			w.Quiescent()
		case 3:
			if depth == 0 {
				_ = sc.s.Run(w.Context(), "child", func(w *worker) error { sc.stay(w, random, 1); return nil })
			}
		case 5: // a child that its parent does not wait for
			if ctx, random := w.Context(), rand.New(rand.NewPCG(random.Uint64(), 0)); depth == 0 {
				sc.wg.Go(func() { _ = sc.s.Run(ctx, "child", func(w *worker) error { sc.stay(w, random, 1); return nil }) })
			}
		case 4:
			w.Critical(func() { sc.work(w); w.Poll() })
		default:
			w.Poll()
		}
	}
	sc.work(w)
}

// limit returns a context that is sometimes too short, and whether it is.
func limit(random *rand.Rand) (context.Context, context.CancelFunc, bool) {
	d, short := time.Hour, random.IntN(3) == 0
	if short {
		d = time.Duration(random.IntN(3000)) * time.Microsecond
	}
	ctx, cancel := context.WithTimeout(bg, d)
	return ctx, cancel, short
}

func (sc *scenario) request(random *rand.Rand) {
	ctx, cancel, short := limit(random)
	defer cancel()
	var err error
	visits := map[*worker]int{}
	visit := func(w *worker) {
		visits[w]++
		sc.check(visits[w] == 1, "a target was visited twice")
		sc.visit(w)
	}
	switch random.IntN(8) {
	case 4: // one that gives up while workers are on their way in, then one that must see them
		hasty, cancel := context.WithTimeout(bg, time.Duration(1+random.IntN(100))*time.Microsecond)
		_ = sc.s.StopTheWorld(hasty, "op", sc.stop)
		cancel()
		err = sc.s.StopTheWorld(ctx, "op", sc.stop)
	case 0:
		w := sc.registered[random.IntN(len(sc.registered))]
		err = sc.s.Handshake(ctx, "op", w, visit)
		sc.check(err != nil || visits[w] == 1, "the target was not visited")
	case 1:
		err = sc.s.HandshakeAll(ctx, "op", visit)
		for _, w := range sc.registered {
			sc.check(err != nil || visits[w] == 1, "a target was not visited")
		}
	case 2:
		check := sc.grace()
		err = sc.s.Quiesce(ctx, "op")
		if err == nil {
			check()
		}
	case 3:
		check := sc.grace()
		sc.wg.Add(1)
		sc.s.AfterQuiesce("op", func() { check(); sc.wg.Done() })
	default:
		err = sc.s.StopTheWorld(ctx, "op", func(ctx context.Context) error {
			sc.mutex.Lock() // no worker owns it at a safe point
			defer sc.mutex.Unlock()
			return sc.stop(ctx)
		})
	}
	sc.check(err == nil || short, fmt.Sprint("an operation failed with an hour to spare: ", err))
}

func TestExplore(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) {
			defer func() {
				if t.Failed() {
					t.Logf("again with: go test -tags explore ./safepoint -run Explore -seed %d -seeds 1", seed)
				}
			}()
			sc := &scenario{
				model: &model{t: t, running: map[*worker]bool{}, stays: map[*worker]int{}}, mutex: newChanMutex(),
				s: quiet(safepoint.WithPatience(time.Duration(1+seed%8)*100*time.Microsecond, 64*time.Millisecond)),
			}
			sc.registered = []*worker{sc.s.Register("a"), sc.s.Register("b")}
			defer explore.Begin(seed)()
			wg := &sc.wg
			for i := range uint64(7) {
				random := rand.New(rand.NewPCG(seed, i+1))
				wg.Go(func() {
					for range 8 {
						ctx, cancel, _ := limit(random)
						if i >= 4 {
							sc.request(random)
						} else if i >= 2 {
							_ = sc.s.Run(ctx, "run", func(w *worker) error { sc.stay(w, random, 0); return nil })
						} else if w := sc.registered[i]; w.Enter(ctx) == nil {
							sc.stay(w, random, 0)
							w.Leave()
						}
						cancel()
					}
				})
			}
			finished := make(chan struct{})
			go func() { wg.Wait(); close(finished) }()
			select {
			case <-finished:
			case <-time.After(48 * time.Hour):
				t.Fatal("the schedule never finished")
			}
			time.Sleep(time.Minute) // for timers' goroutines
		})
	}
}

// A child is let in at the moment that its stop gives up. The next stop must see it.
func TestExploreAChildJoinsAsAStopGivesUp(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) {
			m, s := &model{t: t, running: map[*worker]bool{}}, quiet()
			defer explore.Begin(seed)()
			var wg sync.WaitGroup
			_ = s.Run(bg, "parent", func(w *worker) error {
				ctx := w.Context()
				wg.Go(func() {
					time.Sleep(time.Duration(700+seed%300) * time.Microsecond)
					_ = s.Run(ctx, "child", func(w *worker) error {
						m.step(func() { m.running[w] = true })
						time.Sleep(time.Second)
						m.step(func() { delete(m.running, w) })
						return nil
					})
				})
				hasty, cancel := context.WithTimeout(bg, time.Millisecond)
				defer cancel()
				return s.StopTheWorld(hasty, "gives up", m.stop)
			})
			m.check(s.StopTheWorld(bg, "next", m.stop) == nil, "the next stop failed")
			wg.Wait()
			time.Sleep(time.Minute)
		})
	}
}
