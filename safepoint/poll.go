package safepoint

import (
	"runtime"
	"time"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

const (
	// maxBatch spreads the 25 ns of a look at the clock so thin that a poll stays
	// under a nanosecond, yet polls that suddenly slow down are soon noticed.
	maxBatch = 1024
	// checkPeriod is how often a worker that watches the clock aims to read it.
	checkPeriod = 20 * time.Microsecond
	// yieldPeriod is the least that a worker runs between yields while an operation waits
	// for others. A yield costs about 0.5% of that.
	yieldPeriod = 50 * time.Microsecond
)

// pace fits the number of polls between looks at the clock to how fast they come.
type pace struct {
	batch              int32
	checked, nextYield clock.Ticks
}

// Poll is a safe point: if an operation wants the worker, or its time slice is
// over, it waits here. Otherwise it costs less than a nanosecond.
func (w *Worker) Poll() {
	w.fuel -= fuelPerPoll
	if w.fuel < int64(w.word.Load()) { // see state.go
		w.poll()
	}
}

func (w *Worker) poll() {
	word := w.word.Load()
	if word&phaseMask != running {
		w.misuse("Poll")
	}
	if word&wantCheck != 0 {
		w.shard.mu.Lock()
		w.word.And(^wantCheck)
		w.answer()
		w.shard.mu.Unlock()
		w.fuel = -1
	}
	// A requester that is preempted while it arms would wait behind every worker that it
	// has yet to reach, so those look at the gate for themselves now and then.
	gated := w.fuel < 0 && w.s.gate.Load() != nil
	due := w.fuel < 0 && w.refuel()
	if w.critical != 0 {
		return
	}
	if word&wantStop != 0 || gated {
		if w.excuse() {
			return
		}
		due = false // being held is as good as yielding, and sooner over
	} else if !due && word&wantVisit == 0 {
		return
	}
	w.pause(due)
}

// pause makes the worker safe for as long as an operation or its scheduler wants.
func (w *Worker) pause(due bool) {
	w.noteWait()
	w.arrive(waiting)
	if due && w.task != nil {
		w.task.Yield()
	} else if due {
		w.yield()
	}
	w.resume()
}

// yield lets late workers have the processor. If it went to goroutines that keep it
// for Go's whole 10 ms, the worker then runs for longer, or they would starve it. The
// time is divided among those that yield, whose own turns therefore only shrink.
func (w *Worker) yield() {
	start := clock.Now()
	w.s.yielders.Add(1)
	runtime.Gosched()
	crowd := w.s.yielders.Add(-1) + 1
	now := clock.Now()
	w.pace.nextYield = now + max((now-start)/clock.Ticks(2*crowd), clock.Current().Ticks(yieldPeriod))
}

// excuse lets the worker run on through an attempt while one that it descends from
// does: that one may be waiting for it, and the attempt cannot succeed yet anyway.
func (w *Worker) excuse() bool {
	if w.s.gate.Load() == nil || w.s.runningAncestor(w.ctx) == nil {
		return false
	}
	w.shard.mu.Lock()
	defer w.shard.mu.Unlock()
	if w.owes != nil {
		w.owes.since.Store(int64(w.owes.round.now()))
	}
	return true
}

// fuelFor returns the fuel that lasts so many polls, whichever flags they ignore.
func fuelFor(polls int32) int64 { return int64(polls+1)*fuelPerPoll - 1 }

// refuel sets the countdown, and reports whether it is time to let others run.
func (w *Worker) refuel() (due bool) {
	p := &w.pace
	if w.task == nil && w.s.yielding.Load() == 0 {
		w.fuel, p.batch = fuelFor(maxBatch), 0
		return false
	}
	now := clock.Now()
	switch elapsed := clock.Current().Duration(now - p.checked); {
	case elapsed < checkPeriod/2:
		p.batch = min(2*p.batch+1, maxBatch)
	case elapsed > checkPeriod:
		p.batch = int32(time.Duration(p.batch) * checkPeriod / elapsed)
	}
	w.fuel, p.checked = fuelFor(p.batch), now
	if w.task != nil {
		return w.task.Due(now)
	}
	return now >= p.nextYield
}

// Critical calls fn with no safe points: inside it Poll does nothing, and Blocking,
// Sleep and Lock wait as a running worker. Use it to call code that polls while
// guarded state is inconsistent. Operations wait for fn, so keep it short.
func (w *Worker) Critical(fn func()) {
	w.mustBeRunning("Critical")
	w.critical++
	defer func() { w.critical-- }()
	fn()
}
