package safepoint

import (
	"runtime"
	"time"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

// Poll subtracts from a countdown, and compares it with the worker's word. It calls poll when there
// is a request, or the countdown has ended. A worker that is a task, or has been asked to yield, then
// reads the clock to see whether its turn is over. The polls from one reading to the next are a batch.

const (
	// maxBatch spreads the 25 ns of a clock reading so thin that a poll stays
	// under a nanosecond, yet polls that suddenly slow down are soon noticed.
	maxBatch = 1024
	// checkPeriod is how long a batch should take.
	checkPeriod = 20 * time.Microsecond
	// yieldPeriod is the least that a worker runs between yields while an operation waits
	// for other workers. A yield costs about 0.5% of that.
	yieldPeriod = 50 * time.Microsecond
)

// pace fits the size of a batch to how fast polls come.
type pace struct {
	batch              int32
	checked, nextYield clock.Ticks
}

// Poll is a safe point: if an operation wants the worker, or its time slice is
// over, it waits here. Otherwise it costs less than a nanosecond.
func (w *Worker) Poll() {
	w.countdown -= pollStep
	if w.countdown < int64(w.word.Load()) { // see state.go
		w.poll()
	}
}

func (w *Worker) poll() {
	w.mustBeRunning("Poll")
	word := w.word.Load()
	if word&wantCheck != 0 {
		w.shard.mu.Lock()
		w.word.And(^wantCheck)
		w.emitSamples()
		w.shard.mu.Unlock()
		w.countdown = -1
	}
	stopping, turnOver := word&wantStop != 0, false
	if w.countdown < 0 {
		// A requester that is preempted while it arms would wait behind every worker that it
		// has yet to flag, so workers read the gate for themselves after each batch.
		stopping = stopping || w.s.gate.Load() != nil
		turnOver = w.startBatch()
	}
	switch {
	case w.critical != 0:
	case stopping:
		if !w.runsOnForAncestor() {
			w.pause(false) // being held is as good as yielding, and sooner over
		}
	case turnOver || word&wantVisit != 0:
		w.pause(turnOver)
	}
}

// startBatch restarts the countdown, and reports whether it is time to let others run.
func (w *Worker) startBatch() (turnOver bool) {
	p := &w.pace
	if w.task == nil && w.s.yieldRequests.Load() == 0 {
		w.countdown, p.batch = countdownFor(maxBatch), 0
		return false
	}
	now := clock.Now()
	switch elapsed := clock.Current().Duration(now - p.checked); {
	case elapsed < checkPeriod/2:
		p.batch = min(2*p.batch+1, maxBatch)
	case elapsed > checkPeriod:
		p.batch = int32(time.Duration(p.batch) * checkPeriod / elapsed)
	}
	w.countdown, p.checked = countdownFor(p.batch), now
	if w.task != nil {
		return w.task.Due(now)
	}
	return now >= p.nextYield
}

// countdownFor returns a countdown that lasts so many polls, whichever of the ignored flags are set.
func countdownFor(polls int32) int64 { return int64(polls+1)*pollStep - 1 }

// runsOnForAncestor reports whether the worker should run on through an attempt, because a worker that
// it descends from is running. The ancestor may be waiting for it, and the attempt cannot succeed yet
// anyway. The time so far then does not count towards the worker's lateness.
func (w *Worker) runsOnForAncestor() bool {
	if w.s.gate.Load() == nil || w.s.runningAncestor(w.ctx) == nil {
		return false
	}
	w.shard.mu.Lock()
	defer w.shard.mu.Unlock()
	if w.arrival != nil {
		w.arrival.restart()
	}
	return true
}

// pause makes the worker safe for as long as an operation or its scheduler wants.
func (w *Worker) pause(turnOver bool) {
	w.saveWaitStack()
	w.arrive(waiting)
	if turnOver && w.task != nil {
		w.task.Yield()
	} else if turnOver {
		w.yield()
	}
	w.resume()
}

// yield lets late workers have the processor. It may instead go to goroutines that keep it for
// Go's whole 10 ms. So that those do not starve the worker, its next turn is half as long as it
// was away. That time is divided among the workers that yield, or they would prolong each other's turns.
func (w *Worker) yield() {
	start := clock.Now()
	w.s.yielding.Add(1)
	runtime.Gosched()
	yielding := w.s.yielding.Add(-1) + 1
	now := clock.Now()
	w.pace.nextYield = now + max((now-start)/clock.Ticks(2*yielding), clock.Current().Ticks(yieldPeriod))
}
