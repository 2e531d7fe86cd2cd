package safepoint

import (
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/sched/list"
)

// A round is a set of workers that an operation waits for: those of one attempt,
// one handshake or one grace period.
type round struct {
	s       *Synchronizer
	began   time.Time    // the round's other times are offsets from this
	pending atomic.Int64 // debts not yet paid, plus one while they are being made

	// Exactly one is set.
	attempt   *attempt
	handshake *handshake
	grace     *grace

	crowding atomic.Int64 // a Duration: see noteCrowd
	probed   atomic.Int64 // the offset by which all that were runnable had had a turn

	link list.Link[round] // in the synchronizer's waits, if Item is set

	mu       explore.Mutex
	debts    []*debt
	few      [4]debt // spares most rounds an allocation
	made     int
	timers   []*time.Timer
	yielding bool // it has asked workers to
	over     bool
}

// now returns an offset, which is never 0. It is of package time's clock, like the
// timers that it is compared with.
func (r *round) now() time.Duration { return max(time.Since(r.began), 1) }

func (r *round) filter(keep func(*debt) bool) []*debt {
	r.mu.Lock()
	defer r.mu.Unlock()
	var debts []*debt
	for _, d := range r.debts {
		if keep(d) {
			debts = append(debts, d)
		}
	}
	return debts
}

func (r *round) owing() []*debt { return r.filter((*debt).owing) }

// spins is how often a requester reads the count before it sleeps: 5 to 10 µs,
// which is what it costs to be woken.
const spins = 20_000

// spin reports whether every debt is paid within a moment.
func (r *round) spin() bool {
	for range spins {
		if r.pending.Load() == 0 {
			return true
		}
	}
	return false
}

// after calls fn on its own goroutine in d, unless the round ends first.
func (r *round) after(d time.Duration, fn func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.over {
		r.timers = append(r.timers, time.AfterFunc(d, fn))
	}
}

func (r *round) ended() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.over
}

// askToYield makes workers yield the processor at their polls until the round ends.
// Go gives each busy goroutine 10 ms, so thousands of them would starve the late ones.
func (r *round) askToYield() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.over && !r.yielding {
		r.yielding = true
		r.s.yielding.Add(1)
	}
}

// end stops the round's timers, and the yielding that it asked for.
func (r *round) end() {
	if r.link.Item != nil {
		r.s.waits.mu.Lock()
		r.link.Remove()
		r.s.waits.mu.Unlock()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.yielding {
		r.s.yielding.Add(-1)
	}
	r.over, r.yielding = true, false
	for _, t := range r.timers {
		t.Stop()
	}
	r.timers = nil
}
