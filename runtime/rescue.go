package runtime

// The rescue
//
// A task can be sliced out while it owns a plain mutex. The tasks that then wait for the
// mutex keep their slots, and could keep the owner queued for ever. The runtime stopped the
// owner, and must not turn that into a deadlock. It cannot tell who the owner is, so each
// tick with stalled tasks may run one sliced-out task out of turn, the latest first.
//
// Every function in this file needs rt.mu.

import (
	"time"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

// noteSlicedOut makes a task that has just used up a slice the first to be rescued. If that
// slice was a rescue the task goes last, so that every other task is tried before it is again.
func (rt *Runtime) noteSlicedOut(r *runner) {
	if r.rescued {
		rt.slicedOut.PushBack(&r.slicedLink)
	} else {
		rt.slicedOut.PushFront(&r.slicedLink)
	}
}

// rescue gives a sliced-out task the first of any new loans. If every task that could make
// way for it is stalled, it runs past the limits on loans and on its group's slots.
func (rt *Runtime) rescue(silent []*Task, lent bool, now time.Time, ticks clock.Ticks) {
	stalledUsers, stalledIn := 0, map[*Group]int{}
	for _, t := range silent {
		if s := t.runner.silence; !t.permit.counts() || !s.waiting && !s.isLong(now) {
			continue
		}
		stalledIn[t.group]++
		if t.permit == ownSlot {
			stalledUsers++
		}
	}
	if len(stalledIn) == 0 {
		return
	}
	for t := range rt.slicedOut.All() {
		needed := lent || stalledUsers == rt.slotUsers
		if g := t.group; !g.hasRoom() {
			needed = stalledIn[g] == g.active
		}
		if needed && !t.isSuspended() {
			rt.startAndWake(t, ownSlot, ticks)
			t.runner.rescued = true
			return
		}
	}
}
