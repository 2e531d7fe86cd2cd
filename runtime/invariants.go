//go:build invariants

package runtime

// checkInvariants panics unless the invariants at the head of scheduler.go hold, and
// every count agrees with the lists. It needs rt.mu.
func (rt *Runtime) checkInvariants() {
	var live, slotUsers, loans, slicedOut, children, ready, weight int
	type counts struct{ live, unstarted, active int }
	byGroup := map[*Group]counts{}
	visit := func(t *Task) {
		c, r := byGroup[t.group], t.runner
		live++
		c.live++
		c.unstarted += oneIf(!t.started)
		c.active += oneIf(t.permit.counts())
		byGroup[t.group] = c
		slotUsers += oneIf(t.permit == ownSlot)
		loans += oneIf(r != nil && r.stuck.Load() && t.permit == ownSlot)
		slicedOut += oneIf(r != nil && t.state == TaskQueued && rt.slicedOut.Holds(&r.slicedLink))
		children += oneIf(t.parent != nil && t.permit == noPermit)
		must(rt.running.Holds(&t.link) == (t.permit != noPermit), "exactly the running tasks have a permit")
		must(r == nil && !t.started || r != nil && r.task == t, "a task that has started has its own runner")
	}
	for t := range rt.running.All() {
		visit(t)
		must(t.state == TaskRunning || t.state == TaskPaused, "a task on the running list runs or is paused")
		must(t.permit == ownSlot || t.parent != nil, "only a child runs without a slot")
	}
	for t := range rt.inactive.All() {
		visit(t)
		must(t.state == TaskBlocked || t.state == TaskQueued && t.suspended, "an inactive task waits or is suspended")
	}
	for g := range rt.groups.All() {
		eligible := false
		for _, t := range g.appendQueued(nil) {
			visit(t)
			eligible = eligible || !t.isSuspended()
			must(t.state == TaskQueued && !t.suspended && g.queues[t.class].Holds(&t.link), "a task in a queue belongs there")
			must(!t.isSuspended() || t.runner == nil || !t.runner.ownsMutex, "a suspended task has given up a mutex that it won")
		}
		must(byGroup[g] == counts{g.live, g.unstarted, g.active} && g.live > 0, "a group's counts agree with its tasks")
		must((g.heapIndex >= 0) == (eligible && g.active < g.slotLimit), "a group is ready exactly when a task could take a slot")
		ready += oneIf(g.heapIndex >= 0)
		weight += g.weight * oneIf(g.heapIndex >= 0 || g.active > 0)
	}
	for i, g := range rt.shares.ready {
		must(g.heapIndex == i && rt.shares.ready[max(i-1, 0)/2].vtime <= g.vtime, "the ready groups form a heap")
	}
	must(live == rt.live && len(byGroup) == rt.groups.Len(), "every task is on one list")
	must(ready == len(rt.shares.ready) && weight == rt.shares.weight, "the shares agree with the groups")
	must(slotUsers == rt.slotUsers && loans == rt.loans && loans <= rt.loanLimit, "slots and loans agree with the tasks")
	must(slicedOut == rt.slicedOut.Len() && children == rt.waitingChildren.Len(), "the monitor's lists agree with the queues")
	must(ready == 0 || slotUsers >= rt.slots+loans, "no task waits beside an idle slot")
	must(rt.monitor.running || rt.running.Len() == loans, "the monitor runs while a running task has no loan")
}

func must(ok bool, invariant string) {
	if !ok {
		panic(prefix + "broken invariant: " + invariant)
	}
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
