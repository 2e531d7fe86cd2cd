package runtime

// The monitor
//
// The monitor is a timer that ticks while tasks run or queue. Each tick asks every running
// task to read the clock at its next poll, which ends a slice whose polls have slowed down.
// A task that has not done so by the next tick is silent. It may be in an undeclared wait,
// so the tick starts its queued children (children.go), lends a slot in its place
// (loans.go), and runs a task that it may be waiting for (rescue.go).
//
// Every function in this file but tick needs rt.mu.

import (
	"runtime"
	"time"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

// monitorPeriod is the finest that Go's timers keep on an idle processor.
const monitorPeriod = time.Millisecond

type monitor struct {
	timer      *time.Timer
	running    bool
	progress   bool      // a slot was given up since the last tick
	progressAt time.Time // of the last tick that saw progress, or made a loan
	lentAt     time.Time // of the last tick that made a loan
}

// silence is what the monitor knows of one running task.
type silence struct {
	since   time.Time // of the last tick before which it polled
	noticed bool      // it has been silent for a whole tick
	waiting bool      // it is in an undeclared wait, as far as can be told
}

// startMonitor may change the number of slots, so the caller dispatches.
func (rt *Runtime) startMonitor() {
	m := &rt.monitor
	if m.running {
		return
	}
	m.running, m.progress = true, true
	rt.followProcessors()
	if m.timer == nil {
		m.timer = time.AfterFunc(monitorPeriod, rt.tick)
	} else {
		m.timer.Reset(monitorPeriod)
	}
}

func (rt *Runtime) stopMonitor() {
	if m := &rt.monitor; m.running {
		m.running = false
		m.timer.Stop()
	}
	rt.netpoller.closePipes()
}

func (rt *Runtime) followProcessors() {
	rt.processors = runtime.GOMAXPROCS(0)
	rt.slots = rt.slotsFor(rt.processors)
}

func (rt *Runtime) tick() {
	demand := rt.readDemand()
	rt.mu.Lock()
	defer rt.unlock()
	m := &rt.monitor
	if !m.running {
		return
	}
	now, ticks := time.Now(), clock.Now()
	// A task that is silent during a pause may be waiting for a held worker.
	pausing := synchronizer.Pausing(rt.Synchronizer)
	progress := m.progress
	if progress || pausing {
		m.progress, m.progressAt = false, now
	}
	rt.followProcessors()
	silent, busySlots := rt.findSilent(now, ticks, pausing)
	var parents map[*Task]bool
	var childQueued bool
	if stopping := synchronizer.Stopping(rt.Synchronizer); stopping || len(silent) > 0 {
		parents, childQueued = rt.startAwaitedChildren(stopping, ticks)
	}
	if len(silent) > 0 && rt.loanLimit > 0 {
		lent := rt.lend(silent, busySlots, demand, now)
		rt.rescue(silent, lent, now, ticks)
	}
	rt.dispatch(ticks, nil)
	rt.startPastParents(parents, ticks)

	allStuck := rt.running.Len() == rt.loans
	mayBeAwaited := rt.loans > 0 && (rt.queued() > 0 || childQueued)
	if !progress && allStuck && !mayBeAwaited {
		rt.stopMonitor() // until a task next queues or starts, or a stuck one polls
	} else {
		m.timer.Reset(monitorPeriod)
	}
}

// findSilent returns the silent tasks, and counts the slot users that are in their own
// code. It asks every task that is in its own code to read the clock.
func (rt *Runtime) findSilent(now time.Time, ticks clock.Ticks, pausing bool) (silent []*Task, busySlots int) {
	for t := range rt.running.All() {
		r := t.runner
		if t.state != TaskRunning || !r.inTask.Load() || pausing {
			r.silence = silence{}
			continue
		}
		if t.permit == ownSlot {
			busySlots++
		}
		polled := r.polled.Swap(false)
		if polled || r.silence.since.IsZero() {
			r.silence = silence{since: now}
		} else {
			r.silence.noticed = true
			silent = append(silent, t)
			rt.account(t, TaskRunning, ticks) // its group is charged now, since the slice may never end
		}
		r.requestClockRead()
	}
	return silent, busySlots
}
