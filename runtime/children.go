package runtime

// Children
//
// A Run made with a task's Context is that task's child. The parent may be waiting for
// the child as a running worker. If the child then needed a slot, it could wait for the
// parent's own, or for one whose task is held by a stop that waits for the parent. So
// whenever a child would queue while an ancestor runs, it goes on without a slot.
//
// A child can still be queued under a running ancestor: the ancestor was not running when
// the child queued, or the child's group had no room. The monitor starts such a child
// once the ancestor has stopped polling.
//
// Every function in this file needs rt.mu.

import "github.com/fermata-go/fermata/internal/sys/clock"

// childPermit returns the right by which a task may run without a slot, or noPermit.
func (rt *Runtime) childPermit(t *Task) permit {
	underRunning := false
	for p := t.parent; p != nil; p = p.parent {
		if p.state == TaskRunning && p.group == t.group {
			return parentsGroup
		}
		underRunning = underRunning || p.state == TaskRunning
	}
	// A stop waits for the ancestor, so it comes before the group's limit and suspension.
	if underRunning && (t.group.hasRoom() && !t.isSuspended() || synchronizer.Stopping(rt.Synchronizer)) {
		return otherGroup
	}
	return noPermit
}

// startAwaitedChildren starts the queued children that an ancestor seems to wait for.
func (rt *Runtime) startAwaitedChildren(now clock.Ticks) {
	var refused []*Task
	stopping := synchronizer.Stopping(rt.Synchronizer)
	parents, parentsIn := map[*Task]bool{}, map[*Group]int{}
	for t := range rt.queuedChildren.All() {
		awaited := false
		for p := t.parent; p != nil; p = p.parent {
			if p.state != TaskRunning || !p.runner.silence.noticed && !stopping {
				continue
			}
			awaited = true
			if p.permit.counts() && !parents[p] {
				parents[p] = true
				parentsIn[p.group]++
			}
		}
		if p := rt.childPermit(t); awaited && p != noPermit {
			rt.startAndWake(t, p, now)
		} else if awaited && !t.isSuspended() {
			refused = append(refused, t)
		}
	}
	// Groups that are full of parents could wait for room in each other for ever.
	for _, t := range refused {
		if parentsIn[t.group] == t.group.active {
			rt.startAndWake(t, otherGroup, now)
			return
		}
	}
}
