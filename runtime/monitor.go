package runtime

import (
	"time"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

const (
	// monitorPeriod is the finest that Go's timers keep on an idle processor.
	monitorPeriod = time.Millisecond

	// patience is how long a holder that may well be computing goes without a poll
	// before its slot can be lent. It is longer than Go keeps a goroutine waiting
	// behind another, and than the kernel usually keeps a thread.
	patience = 25 * time.Millisecond

	// A task that is sliced out while it owns a plain mutex stalls the rest until it is
	// rescued. Once that has been seen to happen in a group, then for waryTicks its silent
	// holders count as blocked, loans are repaid only one in creditTicks, and a busy task
	// gives way to another only once in waryTurn slices. The stalls become a small share.
	waryTicks   = 1000
	creditTicks = 32
	waryTurn    = 64
)

// The monitor is a timer that runs while tasks hold or want slots. It ends slices
// whose polls have slowed down, lends the slots of stuck holders, and follows GOMAXPROCS.
// It is guarded by the runtime's lock.
type monitor struct {
	timer      *time.Timer
	running    bool
	progress   bool      // a slot was given up since the last tick
	progressAt time.Time // of the last tick that saw progress, or lent for want of it
	ticks      int64
	waryUntil  int64   // the latest of any group's
	credit     int     // loans kept while wary, though their holders poll between waits
	sliced     []*Task // the latest to be sliced out, oldest first; some have run since
}

// silence is what the monitor knows of one holder.
type silence struct {
	beats   uint64
	since   time.Time // of the first tick that saw this count
	blocked bool      // as far as can be told
	awaited int64     // the tick at which a task was rescued for its sake
}

func (rt *Runtime) startMonitor() {
	if m := &rt.monitor; !m.running {
		m.running, m.progress = true, true
		rt.followProcessors()
		if m.timer == nil {
			m.timer = time.AfterFunc(monitorPeriod, rt.tick)
		} else {
			m.timer.Reset(monitorPeriod)
		}
	}
}

func (rt *Runtime) stopMonitor() {
	if m := &rt.monitor; m.running {
		m.running, m.sliced, m.credit = false, nil, 0
		m.timer.Stop()
		rt.network.close()
	}
}

func (rt *Runtime) tick() {
	demand := readDemand()
	rt.lock()
	defer rt.unlock()
	m := &rt.monitor
	if !m.running {
		return
	}
	rt.endLeases()
	now, ticks := time.Now(), clock.Now()
	if m.ticks++; m.ticks >= m.waryUntil {
		m.credit = 0
	} else if m.ticks%creditTicks == 0 {
		m.credit = max(m.credit-1, 0)
	}
	// Whoever waits during a pause may be waiting for a held worker.
	pausing := synchronizer.Pausing(rt.Synchronizer)
	active := m.progress
	if m.progress || pausing {
		m.progress, m.progressAt = false, now
	}
	rt.followProcessors()
	if silent, inTask := rt.listen(now, ticks, pausing); len(silent) > 0 && rt.loanLimit > 0 {
		rt.rescue(silent, rt.lend(silent, inTask, demand, now), now, ticks)
	}
	rt.dispatch(ticks, nil)
	if allStuck := rt.holders.Len() == rt.loans; !active && allStuck && (rt.loans == 0 || rt.live == rt.loans+rt.aside.Len()) {
		rt.stopMonitor() // until a task next wants a slot, or a stuck one polls
		return
	}
	m.timer.Reset(monitorPeriod)
}

// listen nudges every holder that is in its task's code, and counts them. It returns
// those that have not looked at the clock since the last tick's nudge.
func (rt *Runtime) listen(now time.Time, ticks clock.Ticks, pausing bool) (silent []*runner, inTask int) {
	for t := range rt.holders.All() {
		r := t.runner
		if r.isBetween() && r.parent != nil {
			continue // it keeps what it inherited
		}
		if t.state != TaskRunning || r.isBetween() || pausing {
			r.silence = silence{}
			continue
		}
		inTask++
		if beats := r.beats.Load(); r.silence.since.IsZero() || beats != r.silence.beats {
			rt.noteBack(r)
			r.silence = silence{beats: beats, since: now}
		} else {
			silent = append(silent, r)
			rt.account(t, TaskRunning, ticks) // its group pays as it goes
		}
		r.nudge()
	}
	return silent, inTask
}
