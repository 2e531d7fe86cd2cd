package runtime

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

// maxPipes is how many slot holders may pass through Go's network poller at once.
// One pass serves every socket, so more would add nothing.
const maxPipes = 4

// While the host has goroutines that are always ready, no P ever asks the poller. So a
// pass gives up after passLimit, and after each that does, more slices go without one.
const (
	passLimit = 200 * time.Microsecond
	maxMisses = 5
)

// network holds the pipes by which slot holders pass through Go's network poller.
//
// A P asks the poller only when it finds nothing to run, and a goroutine that yields
// is something to run. So while every P is busy, sockets wait for a background check
// every 10 ms. A goroutine that waits on a pipe which it has just written to leaves
// its P with nothing, and is woken by the same poll that wakes the host's.
type network struct {
	passed atomic.Int64 // the Ticks of the last breath

	mu            sync.Mutex
	idle          []*pipe
	inUse         int
	misses, skips int
	epoch         int // pipes taken before the last close are closed on return
}

func (n *network) neglected(now, slice clock.Ticks) bool {
	return now-clock.Ticks(n.passed.Load()) >= slice
}

func (n *network) pass() {
	n.mu.Lock()
	if n.skips--; n.skips > 0 || n.inUse == maxPipes {
		n.mu.Unlock()
		return
	}
	var p *pipe
	if last := len(n.idle) - 1; last >= 0 {
		p, n.idle = n.idle[last], n.idle[:last]
	}
	n.inUse++
	epoch := n.epoch
	n.mu.Unlock()

	if p == nil {
		p = openPipe()
	}
	var polled, ok bool
	if p != nil {
		polled, ok = p.roundTrip(passLimit)
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	n.inUse--
	if n.misses = min(n.misses+1, maxMisses); polled {
		n.misses = 0
	}
	n.skips = 1 << n.misses / 2
	if ok && epoch == n.epoch {
		n.idle = append(n.idle, p)
	} else if p != nil {
		p.close()
	}
}

func (n *network) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.idle {
		p.close()
	}
	n.idle = nil
	n.epoch++
}

// breathe lets the host's timers, sockets and goroutines have the processor, and
// returns the time after. The runner keeps its slot, and its worker is safe.
func (r *runner) breathe() clock.Ticks {
	rt := r.rt
	rt.network.passed.Store(int64(clock.Now()))
	rt.mu.Lock()
	saturated := rt.holders.Len()+rt.leases.Len()-rt.monitor.credit >= rt.processors
	rt.mu.Unlock()
	// An idle P is already waiting in the poller, and waking it would take 50 µs.
	if saturated {
		rt.network.pass()
	}
	runtime.Gosched() // behind all that the poller woke
	r.breathed = clock.Now()
	return r.breathed
}
