package main

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	fermata "github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
)

// The timed loops are functions of their own, so that each is compiled alike. They are
// unrolled as Java's are, or their time would depend on where the linker puts their few bytes.

//go:noinline
func pollLoop(w *worker, n int) {
	for range n / 4 {
		w.Poll()
		w.Poll()
		w.Poll()
		w.Poll()
	}
}

//go:noinline
func errLoop(ctx context.Context, n int) {
	for range n / 4 {
		if ctx.Err() != nil || ctx.Err() != nil || ctx.Err() != nil || ctx.Err() != nil { //nolint:staticcheck // each is timed
			return
		}
	}
}

//go:noinline
func flagLoop(flag *atomic.Bool, n int) {
	for range n / 4 {
		if flag.Load() || flag.Load() || flag.Load() || flag.Load() { //nolint:staticcheck // each is timed
			return
		}
	}
}

//go:noinline
func stateLoop(w *worker, n int) (sum int) {
	for range n / 4 {
		sum += int(w.State()) + int(w.State()) + int(w.State()) + int(w.State())
	}
	return sum
}

func empty(*worker) error { return nil }

func workerRows() []row {
	s := safepoint.New()
	polls := func(run func(context.Context, string, func(*worker) error) error) trial {
		return perCall(func(n int) { check(run(bg, "poll", func(w *worker) error { pollLoop(w, n); return nil })) })
	}
	oneLoad := floor("one atomic load", perCall(func(n int) { flagLoop(new(atomic.Bool), n) }))
	pollPeers := []contender{
		peer("ctx.Err()", 3, perCall(func(n int) {
			ctx, cancel := context.WithCancel(bg)
			defer cancel()
			errLoop(ctx, n)
		})),
		oneLoad,
	}
	biased, plain := xsync.NewRBMutex(), new(sync.RWMutex)
	twoSwaps := floor("two compare-and-swaps", perCall(on(cores(), func(n int) {
		word := &new([64]atomic.Uint32)[32]
		for range 2 * n {
			word.CompareAndSwap(0, 0)
		}
	})))
	lockPeers := func(target float64) []contender {
		return []contender{
			peer("xsync.RBMutex", target, perCall(on(cores(), func(n int) {
				for range n {
					biased.RUnlock(biased.RLock())
				}
			}))),
			peer("sync.RWMutex", 0, perCall(on(cores(), func(n int) {
				for range n {
					plain.RLock()
					plain.RUnlock() //nolint:staticcheck // the empty section is what is timed
				}
			}))),
			twoSwaps,
		}
	}
	inside := func(fn func(*worker)) trial {
		return perCall(func(n int) {
			check(s.Run(bg, "inside", func(w *worker) error {
				for range n {
					fn(w)
				}
				return nil
			}))
		})
	}
	var mu sync.Mutex
	return []row{
		{name: "Poll", unit: "ns", ours: polls(s.Run), others: pollPeers},
		{name: "Poll inside a task", unit: "ns", ours: polls(fermata.New().Run), others: pollPeers},
		{name: "Enter+Leave, on all cores", unit: "ns", others: lockPeers(0.9), ours: perCall(on(cores(), func(n int) {
			w := s.Register("enter")
			defer w.Close()
			for range n {
				_ = w.Enter(bg)
				w.Leave()
			}
		}))},
		{name: "Run, on all cores", unit: "ns", others: lockPeers(1 / 1.5), ours: perCall(on(cores(), func(n int) {
			for range n {
				_ = s.Run(bg, "run", empty)
			}
		}))},
		{name: "State", unit: "ns", others: []contender{peer("Java Thread.getState", 1, java("State")), oneLoad}, ours: perCall(func(n int) {
			w := s.Register("state")
			defer w.Close()
			stateLoop(w, n)
		})},
		{name: "Blocking", unit: "ns", ours: inside(func(w *worker) { w.Blocking("nothing", func() {}) }), others: []contender{twoSwaps}},
		{name: "Lock+Unlock, uncontended", unit: "ns", ours: inside(func(w *worker) { w.Lock(&mu); mu.Unlock() }), others: []contender{
			floor("sync.Mutex", inside(func(*worker) { mu.Lock(); mu.Unlock() })), //nolint:staticcheck // as above
		}},
	}
}
