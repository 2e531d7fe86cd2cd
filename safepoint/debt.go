package safepoint

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

// A debt is what one worker owes one round. It outlives the worker's stay, so it
// has its own copy of the name.
type debt struct {
	round  *round
	worker *Worker
	name   string

	since    atomic.Int64 // an offset
	settled  atomic.Int64 // an offset; 0 until then
	poll     *stack.Stack // where a late worker arrived; written before settled
	sighting atomic.Pointer[sighting]
	ready    bool // it is in a handshake's ready list; guarded by that one's lock

	// A handshake's; guarded by the shard's lock.
	misses    int
	waitedFor *debt
}

// add makes a debt. The caller holds the lock of w's shard, and has frozen its phase.
func (r *round) add(w *Worker, since time.Duration) *debt {
	r.mu.Lock()
	defer r.mu.Unlock()
	var d *debt
	if r.made < len(r.few) {
		d = &r.few[r.made]
	} else {
		d = new(debt)
	}
	r.made++
	d.round, d.worker, d.name = r, w, w.name
	d.since.Store(int64(since))
	if len(r.debts) == cap(r.debts) && len(r.debts) >= 1024 {
		// Children can come and go without end during one attempt.
		r.debts = slices.DeleteFunc(r.debts, func(d *debt) bool { return !d.owing() && !d.late() })
		r.debts = slices.Grow(r.debts, len(r.debts))
	}
	r.debts = append(r.debts, d)
	return d
}

// settle records that the worker has done its part. The count is paid separately,
// outside the shard's lock.
func (d *debt) settle() { d.settled.Store(int64(d.round.now())) }

// settleHere is settle on the worker's own goroutine, which knows where a late one arrived.
func (d *debt) settleHere() {
	now := d.round.now()
	if d.lateAt(now) {
		d.poll = stack.Here()
	}
	d.settled.Store(int64(now))
}

func (d *debt) owing() bool { return d.settled.Load() == 0 }

// end returns when the debt was settled, or now.
func (d *debt) end() time.Duration {
	if t := d.settled.Load(); t != 0 {
		return time.Duration(t)
	}
	return d.round.now()
}

func (d *debt) start() time.Duration { return time.Duration(d.since.Load()) }

func (d *debt) length() time.Duration { return d.end() - d.start() }

// late reports whether the worker took long enough to be called a straggler. A long
// patience makes a stop wait for a slow worker, but does not make it punctual.
func (d *debt) late() bool { return d.lateAt(d.end()) }

func (d *debt) lateAt(t time.Duration) bool {
	return t-d.start() >= min(d.round.s.patience, defaultPatience)
}

// blameworthy reports whether the operation is waiting for this worker's doing. A
// handshake's target that is safe, or lately was, is waiting for its turn instead.
func (d *debt) blameworthy() bool {
	return d.owing() && (d.round.handshake == nil || d.worker.word.Load()&phaseMask == running && (d.start() == 0 || d.length() >= defaultPatienceLimit))
}

func (d *debt) seen() bool { return d.sighting.Load() != nil }
