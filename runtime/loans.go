package runtime

import (
	"runtime/metrics"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

// demand is how many goroutines, the monitor aside, have or want a processor.
type demand struct{ running, runnable int }

func readDemand() demand {
	samples := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(samples)
	return demand{int(samples[0].Value.Uint64()) - 1, int(samples[1].Value.Uint64())}
}

// lent returns how many slots there are beyond the usual.
func (rt *Runtime) lent() int { return max(rt.loans, rt.monitor.credit) }

func (rt *Runtime) wary(g *Group) bool { return rt.monitor.ticks < g.waryUntil }

// lend marks silent holders as stuck, each of which adds a slot, and reports whether it
// marked any. inTask is how many holders are in their tasks' code.
//
// A loan for a holder that is blocked costs nothing, so it is made at once. One for a
// holder that computes only adds to the crowd, and the crowd then looks silent too; so
// it is made late, and only if a processor is free or the queue has stopped.
func (rt *Runtime) lend(silent []*runner, inTask int, d demand, now time.Time) (lent bool) {
	m := &rt.monitor
	unexplained, computing := inTask-d.running-d.runnable, 0 // at least so many are blocked
	for _, r := range silent {
		if r.silence.blocked {
			unexplained--
		} else if r.stuck.Load() {
			computing++
		}
	}
	wedged := now.Sub(m.progressAt) >= patience*time.Duration(1+computing)
	slices.SortStableFunc(silent, func(a, b *runner) int { return a.silence.since.Compare(b.silence.since) })
	for _, r := range silent {
		if !r.silence.blocked && (unexplained > 0 || rt.wary(r.task.group)) {
			r.silence.blocked = true
			unexplained--
		}
		overdue := now.Sub(r.silence.since) >= patience && (d.runnable == 0 || wedged && !lent)
		if !r.stuck.Load() && rt.loans < rt.loanLimit && (r.silence.blocked || overdue) {
			r.stuck.Store(true)
			rt.loans++
			lent, m.progressAt = true, now
		}
	}
	return lent
}

// repay ends the loan of a holder's slot, if there is one. The surplus goes as
// slices end.
func (rt *Runtime) repay(r *runner) {
	if r.stuck.Load() {
		r.stuck.Store(false)
		rt.loans--
		rt.endLeases()
	}
}

// rescue runs a task that was sliced out, in case it owns what the silent holders
// wait for. It gets the first of any new loan. If no holder that it competes with
// can make way, it runs whatever the limits: the runtime stopped it, and must not
// make that a deadlock.
func (rt *Runtime) rescue(silent []*runner, lent bool, now time.Time, ticks clock.Ticks) {
	m := &rt.monitor
	stalled := slices.DeleteFunc(silent, func(r *runner) bool { return !r.silence.blocked && now.Sub(r.silence.since) < patience })
	if len(stalled) == 0 {
		return
	}
	byGroup := map[*Group]int{}
	for _, r := range stalled {
		byGroup[r.task.group]++
	}
	candidates := slices.Clone(m.sliced)
	slices.Reverse(candidates)
	for g := range rt.groups.All() {
		if t := g.queues[spent].Front(); t != nil {
			candidates = append(candidates, t)
		}
	}
	for _, t := range candidates {
		g := t.group
		groupStalled := g.holding > 0 && byGroup[g] == g.holding
		hasRoom := g.holding < g.slotLimit
		if !t.slicedOut() || !(hasRoom && (lent || len(stalled) == rt.holders.Len()) || !hasRoom && groupStalled) { //nolint:staticcheck // reads as stated above
			continue
		}
		rt.grantAndWake(t, ticks)
		for _, r := range stalled {
			r.silence.awaited = m.ticks
		}
		if m.ticks < m.waryUntil {
			m.credit = max(m.credit, min(rt.holders.Len()-rt.slots, rt.loanLimit))
		}
		return
	}
}

// noteBack is called when a holder has shown life. If that is right after a rescue for
// its sake, it was most likely waiting for the task that was rescued.
func (rt *Runtime) noteBack(r *runner) {
	if m := &rt.monitor; r.silence.awaited != 0 && m.ticks-r.silence.awaited <= 2 {
		m.waryUntil = m.ticks + waryTicks
		r.task.group.waryUntil = m.waryUntil
	}
}

// keepsTurn reports whether a task whose slice has ended stays first among its group's busy ones.
func (rt *Runtime) keepsTurn(g *Group, now clock.Ticks) bool {
	if rt.wary(g) && now < g.nextTurn {
		return true
	}
	g.nextTurn = now + waryTurn*rt.sliceTicks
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
