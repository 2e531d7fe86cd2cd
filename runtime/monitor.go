package runtime

import (
	"runtime/metrics"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/clock"
)

const (
	// monitorPeriod is the finest that Go's timers keep on an idle processor.
	monitorPeriod = time.Millisecond

	// patience is how long a holder that may well be computing goes without a poll
	// before its slot can be lent. It is longer than Go keeps a goroutine waiting
	// behind another, and than the kernel usually keeps a thread.
	patience = 25 * time.Millisecond

	// A task that is sliced out while it owns a plain mutex stalls the rest until the
	// monitor notices. So for waryTicks after a holder was found blocked, slots stay lent
	// while holders keep blocking, and a busy task gives way to another of its group only
	// once in waryTurn slices. That makes the stalls a small share of the time.
	waryTicks = 1000
	waryTurn  = 64
)

// The monitor is a timer that runs while tasks hold or want slots. It ends slices
// whose polls have slowed down, lends the slots of stuck holders, and follows GOMAXPROCS.
// It is guarded by the runtime's lock.
type monitor struct {
	timer      *time.Timer
	running    bool
	progress   bool      // a slot was given up since the last tick
	progressAt time.Time // of the last tick that saw progress, or lent for want of it
	wary       int       // ticks left
	credit     int       // loans kept while wary, though their holders poll between waits
	nextTurn   clock.Ticks
	sliced     []*Task // the latest to be sliced out, oldest first; some have run since
}

// silence is what the monitor knows of one holder.
type silence struct {
	beats uint64
	since time.Time // of the first tick that saw this count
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
		m.running, m.sliced, m.wary, m.credit = false, nil, 0, 0
		m.timer.Stop()
		rt.network.close()
	}
}

// lent returns how many slots there are beyond the usual.
func (rt *Runtime) lent() int { return max(rt.loans, rt.monitor.credit) }

// keepsTurn reports whether a task whose slice has ended stays first among the busy.
func (rt *Runtime) keepsTurn(now clock.Ticks) bool {
	m := &rt.monitor
	if m.wary > 0 && now < m.nextTurn {
		return true
	}
	m.nextTurn = now + waryTurn*rt.sliceTicks
	return false
}

func (m *monitor) noteSliced(t *Task) {
	const remembered = 8
	m.sliced = slices.DeleteFunc(m.sliced, func(other *Task) bool { return other == t || !other.slicedOut() })
	if m.sliced = append(m.sliced, t); len(m.sliced) > remembered {
		m.sliced = slices.Delete(m.sliced, 0, 1)
	}
}

func (t *Task) slicedOut() bool { return t.group.queues[spent].Holds(&t.link) && !t.withheld() }

func (rt *Runtime) tick() {
	demand := readDemand()
	rt.lock()
	defer rt.unlock()
	m := &rt.monitor
	if !m.running {
		return
	}
	now, ticks := time.Now(), clock.Now()
	m.wary = max(m.wary-1, 0)
	// Whoever waits during a pause may be waiting for a held worker.
	pausing := synchronizer.Pausing(rt.Synchronizer)
	active := m.progress
	if m.progress || pausing {
		m.progress, m.progressAt = false, now
	}
	rt.followProcessors()
	silent, inTask := rt.listen(now, ticks, pausing)
	blocked := inTask - demand.running - demand.runnable // at least
	m.credit = max(m.credit-1, 0)
	if blocked > 0 && (len(silent) > 0 || m.wary > 0) {
		m.wary, m.credit = waryTicks, max(m.credit, min(blocked, rt.loanLimit))
	}
	if len(silent) > 0 {
		rt.lend(silent, blocked, demand, now, ticks)
	}
	rt.dispatch(ticks, nil)
	if allStuck := rt.holders.Len() == rt.loans; !active && allStuck && (rt.loans == 0 || rt.live == rt.loans+rt.aside.Len()) {
		rt.stopMonitor() // until a task next wants a slot, or a stuck one polls
		if rt.shutInbox() {
			rt.dispatch(ticks, nil)
		}
		return
	}
	m.timer.Reset(monitorPeriod)
}

// listen nudges every holder that is in its task's code, and counts them. It returns
// those that have not looked at the clock since the last tick's nudge.
func (rt *Runtime) listen(now time.Time, ticks clock.Ticks, pausing bool) (silent []*runner, inTask int) {
	for t := range rt.holders.All() {
		r := t.runner
		if t.state != TaskRunning || r.isBetween() || pausing {
			r.silence = silence{}
			continue
		}
		inTask++
		if beats := r.beats.Load(); r.silence.since.IsZero() || beats != r.silence.beats {
			r.silence = silence{beats, now}
		} else {
			silent = append(silent, r)
			rt.account(t, TaskRunning, ticks) // its group pays as it goes
		}
		r.nudge()
	}
	return silent, inTask
}

// demand is how many goroutines, the monitor aside, have or want a processor.
type demand struct{ running, runnable int }

func readDemand() demand {
	samples := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(samples)
	return demand{int(samples[0].Value.Uint64()) - 1, int(samples[1].Value.Uint64())}
}

// lend marks silent holders as stuck, each of which adds a slot.
//
// A loan for a holder that is blocked costs nothing, so it is made at once. One for a
// holder that computes only adds to the crowd, and the crowd then looks silent too; so
// it is made late, and only if a processor is free or the queue has stopped.
func (rt *Runtime) lend(silent []*runner, blocked int, d demand, now time.Time, ticks clock.Ticks) {
	m := &rt.monitor
	wedged := now.Sub(m.progressAt) >= patience*time.Duration(1+max(rt.loans-blocked, 0))
	lent := false
	for _, r := range silent {
		overdue := now.Sub(r.silence.since) >= patience && (d.runnable == 0 || wedged && !lent)
		if !r.stuck.Load() && rt.loans < rt.loanLimit && (rt.loans < blocked || overdue) {
			r.stuck.Store(true)
			rt.loans++
			lent, m.progressAt = true, now
		}
	}
	if rt.loanLimit > 0 && (blocked > 0 || wedged) {
		rt.rescue(silent, lent, ticks)
	}
}

// rescue runs a task that was sliced out, in case it owns what the silent holders
// wait for. It gets the first of any new loan. If no holder that it competes with
// can make way, it runs whatever the limits: the runtime stopped it, and must not
// make that a deadlock.
func (rt *Runtime) rescue(silent []*runner, lent bool, now clock.Ticks) {
	candidates := slices.Clone(rt.monitor.sliced)
	slices.Reverse(candidates)
	for g := range rt.groups.All() {
		if t := g.queues[spent].Front(); t != nil {
			candidates = append(candidates, t)
		}
	}
	for _, t := range candidates {
		if !t.slicedOut() {
			continue
		}
		g, siblings := t.group, 0
		for _, r := range silent {
			if r.task.group == g {
				siblings++
			}
		}
		hasRoom := g.holding < g.slotLimit
		if hasRoom && (lent || len(silent) == rt.holders.Len()) || !hasRoom && siblings == g.holding {
			rt.grantAndWake(t, now)
			return
		}
	}
}

// repay ends the loan of a holder's slot, if there is one. The surplus goes as
// slices end.
func (rt *Runtime) repay(r *runner) {
	if r.stuck.Load() {
		r.stuck.Store(false)
		rt.loans--
	}
}
