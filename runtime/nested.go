package runtime

// A task that calls Run with its own Context, or waits for goroutines that do, is still
// running as far as a stop can tell. If such a child had to queue for a slot that a
// paused task holds, the stop would wait for the parent, the parent for the child, and
// the child for the stop. So the children use the parent's slot, and keep it while the
// parent runs. To the monitor they are one holder that does not poll.

import (
	"context"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

// nesting is a runner's part in that. It is guarded like its task, but its own
// goroutine may read parent without.
type nesting struct {
	parent    *Task
	children  int
	displaced bool // its children have its slot
}

// bound reports whether the task's parent is running, and so may be waiting for it.
func (r *runner) bound() bool {
	return r.parent != nil && synchronizer.Parent(r.rt.Synchronizer, r.task.ctx) != nil
}

// parentOf returns the running task that ctx came from, or nil. It may end at any moment.
func (rt *Runtime) parentOf(ctx context.Context) *Task {
	if r, _ := synchronizer.Parent(rt.Synchronizer, ctx).(*runner); r != nil {
		if own := r.own.Load(); own != nil {
			return own.task
		}
	}
	return nil
}

// adopt makes a task that has just been queued the child of a running one.
func (rt *Runtime) adopt(p, child *Task) {
	rt.claim(p)
	parent, g := p.runner, child.group
	if parent == nil || p.state != TaskRunning && !parent.displaced {
		return
	}
	child.runner.parent = p
	parent.children++
	sameGroup := g == p.group
	if parent.displaced || parent.isBetween() || !sameGroup && (child.withheld() || g.holding >= g.slotLimit) {
		if !child.withheld() && synchronizer.Pausing(rt.Synchronizer) {
			rt.grantAndWake(child, child.accepted)
		}
		return
	}
	stuck := parent.stuck.Load()
	parent.recall() // if it is not waiting after all, it queues at its next poll
	parent.displaced = true
	rt.release(p, TaskBlocked, child.accepted)
	rt.grantAndWake(child, child.accepted)
	rt.inherit(child.runner, parent, stuck)
}

// endChild gives the parent back its slot when its last child ends.
func (rt *Runtime) endChild(child *runner, stuck bool, now clock.Ticks) {
	p := child.parent
	parent := p.runner
	if parent == nil {
		rt.monitor.progress = true
		return
	}
	if parent.children--; parent.children > 0 || !parent.displaced {
		rt.monitor.progress = true
		return
	}
	parent.displaced = false
	rt.grant(p, now)
	parent.setBetween(false)
	parent.recalled.Store(p.withheld())
	rt.inherit(parent, child, stuck)
}

// inherit passes on with a slot how long its holder has been silent, and its loan.
func (rt *Runtime) inherit(to, from *runner, stuck bool) {
	to.silence = silence{beats: to.beats.Load(), since: from.silence.since}
	if from.beats.Load() != from.silence.beats {
		to.silence = silence{}
	}
	if stuck {
		to.stuck.Store(true)
		rt.loans++
	}
}
