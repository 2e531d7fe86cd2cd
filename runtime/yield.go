package runtime

// Yielding to the host
//
// runtime.Gosched lets the host's timers and goroutines run, but not its sockets. A P asks
// the network poller only when it finds nothing to run, and a goroutine that yields is
// something to run. So while every P is busy, sockets wait for a background check every
// 10 ms. A goroutine that waits on a pipe which it has just written to leaves its P with
// nothing, and is woken by the same poll that wakes the host's.

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

const (
	// maxPipes is how many tasks may pass through the poller at once. One pass serves
	// every socket, so more would add nothing.
	maxPipes = 4

	// While the host has goroutines that are always ready, no P ever asks the poller. So a
	// pass gives up after passLimit, and after each that does, more slices go without one.
	passLimit = 200 * time.Microsecond
	maxMisses = 5
)

// yieldToHost lets the host's timers, sockets and goroutines have the processor, and
// returns the time after. The task keeps its slot, and its worker is safe. It takes rt.mu.
func (r *runner) yieldToHost() clock.Ticks {
	rt := r.rt
	rt.netpoller.yieldedAt.Store(int64(clock.Now()))
	rt.mu.Lock()
	saturated := rt.running.Len() >= rt.processors
	rt.unlock()
	// An idle P is already waiting in the poller, and waking it would take 50 µs.
	if saturated {
		rt.netpoller.pass()
	}
	runtime.Gosched() // behind all that the poller woke
	r.yieldedAt = clock.Now()
	return r.yieldedAt
}

// netpoller keeps the pipes by which tasks pass through Go's network poller.
type netpoller struct {
	yieldedAt atomic.Int64 // the Ticks of any task's last yield to the host

	mu            sync.Mutex // guards the rest, and may be taken under rt.mu
	idle          []*pipe
	inUse         int
	misses, skips int
}

func (n *netpoller) pass() {
	n.mu.Lock()
	n.skips--
	if n.skips > 0 || n.inUse == maxPipes {
		n.mu.Unlock()
		return
	}
	var p *pipe
	if last := len(n.idle) - 1; last >= 0 {
		p, n.idle = n.idle[last], n.idle[:last]
	}
	n.inUse++
	n.mu.Unlock()

	if p == nil {
		p = openPipe()
	}
	var polled, reusable bool
	if p != nil {
		polled, reusable = p.roundTrip(passLimit)
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	n.inUse--
	n.misses = min(n.misses+1, maxMisses)
	if polled {
		n.misses = 0
	}
	n.skips = 1 << n.misses / 2
	if reusable {
		n.idle = append(n.idle, p)
	} else if p != nil {
		p.close()
	}
}

// closePipes is called as the monitor stops. A pipe that is in use then is closed the
// next time, because its task is about to start the monitor again.
func (n *netpoller) closePipes() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.idle {
		p.close()
	}
	n.idle = nil
}
