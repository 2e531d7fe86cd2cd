// Package critical finds a request's critical path in a timeline of Go's trace, and sums it up as findings.
//
// The walk goes back from the request's end. While the goroutine ran, that is the path. At a wait, the
// path is whatever ended the wait:
//
//   - A goroutine that the request started: the path goes on in it, back to its start. What the
//     request did meanwhile delayed nothing.
//   - Any other goroutine: the path is in that one for as long as the wait lasted. Behind a lock or a
//     pool it is in each of those that held it, for as long as they did.
//   - A timer or the network: the walk goes no further, since whoever noticed is innocent.
//
// What stopped the whole process takes its time from whichever step it fell in.
package critical

import (
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/timeline"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// A Kind is what the path was doing in a step.
type Kind uint8

// The kinds. Those from Runnable on are about the whole process, whichever goroutine they delayed.
const (
	Untraced  Kind = iota // the trace does not say
	Computing             // running
	Sleeping              // until a timer
	GivenUp               // waiting until its context ended
	Network
	Syscall
	Blocked   // in a wait that the trace has no end of
	Contended // in findings only: waiting for another goroutine
	Runnable
	Collecting
	WorldStopped
	Frozen
	Throttled
	Starved  // by the kernel, with no quota to blame
	Declared // in one of Fermata's pauses or queues, which its own events explain
)

// A Wait is one that another goroutine ended, on the way from the request to a step.
type Wait struct {
	Outer *Wait
	timeline.Interval
	Waiter    timeline.GoID
	Stack     *timeline.Stack
	Primitive timeline.Primitive

	Holder  timeline.GoID
	Release *timeline.Stack // where Holder let go
	Queued  bool            // others were served while it waited
	Guessed bool            // Holder has yet to let go, so only its stack suggests that it is the one

	// level counts the waits up to and including this one that a person would call waiting for someone
	// else. Those for a library's own goroutines, or for goroutines that the waiter started, are not.
	level int
}

func (w *Wait) depth() int {
	if w == nil {
		return 0
	}
	return w.level
}

// A Step is some of the path, in one goroutine and one state.
type Step struct {
	timeline.Interval
	// Time is its share of the request. That is less than its length if it stands beside others, as a pool's holders do.
	Time      float64
	Kind      Kind
	Goroutine timeline.GoID
	Stack     *timeline.Stack
	Primitive timeline.Primitive
	Sampled   bool            // Stack is a fair sample of where it computed
	Gathering bool            // it waited for a batch to fill, which a timer may have ended too
	Suspect   *timeline.Stack // of a wait that a timer ended: where a goroutine was that it may have been for, or nil
	Began     int64           // when the wait began that it is part of
	Wait      *Wait           // the innermost that led here, or nil
	Join      *timeline.Stack // where the request waited for this goroutine of its own, or nil
	Stop      *timeline.WorldStop
}

// A Request is what to explain.
type Request struct {
	timeline.Interval
	Goroutine, EndGoroutine timeline.GoID
	Declared                []timeline.Interval // when Fermata's events say that it, or every worker, was held or queued
}

// maxVisits bounds the segments that one walk looks at. What is left of the request is then untraced.
const maxVisits = 1 << 20

type walker struct {
	*Process
	request *Request
	steps   []Step
	visits  int
}

// A scope is how the walk came to a goroutine.
type scope struct {
	wait   *Wait
	join   *timeline.Stack
	until  int64             // later time belongs to another part of the path
	weight float64           // the share of the path that its time has
	later  *timeline.Segment // the goroutine's next wait, if that is one that it may make in a loop
	pooled bool              // it is one of a pool's holders, which are not divided again
}

// Path returns the steps of a request, the latest first. Their times add up to its length. They are
// valid until the next call.
func (p *Process) Path(r *Request) []Step {
	w := &walker{Process: p, request: r, steps: p.spare[:0]}
	in := scope{until: r.End, weight: 1}
	from, to := min(max(r.Start, p.Start), r.End), max(min(r.End, p.End), r.Start)
	w.add(Step{Interval: timeline.Interval{Start: max(to, from), End: r.End}}, in)
	w.walk(r.EndGoroutine, from, to, in)
	w.add(Step{Interval: timeline.Interval{Start: r.Start, End: from}}, in)
	p.spare = w.steps
	return w.steps
}

// walk adds the steps from one time to another, beginning at the later in a goroutine.
func (w *walker) walk(id timeline.GoID, from, to int64, in scope) {
	for to > from {
		g, index := w.Goroutines[id], -1
		if g != nil {
			index = g.Index(to)
		}
		if id == w.request.Goroutine {
			in.join = nil
		}
		w.visits++
		rest := Step{Interval: timeline.Interval{Start: from, End: to}, Goroutine: id}
		switch {
		case w.visits > maxVisits || g == nil || index < 0 && g.Created == 0 || index >= 0 && g.Segments[index].State == timeline.Gone:
			w.add(rest, in)
			return
		case index < 0 && g.Creator == 0:
			rest.Kind, rest.Stack, rest.Began = Sleeping, w.Stack(g.Entry), from
			w.add(rest, in)
			return
		case index < 0:
			id = g.Creator
			continue
		}
		start := max(g.Segments[index].Start, from)
		next := w.addSegment(g, index, timeline.Interval{Start: start, End: to}, in)
		if next == 0 {
			to, in.later = start, w.laterWait(g, index, in.later)
			continue
		}
		in.later = nil
		if in.join == nil {
			in.join = w.Stack(g.Segments[index].Stack)
		}
		id = next
	}
}

// laterWait returns the last of the waits that a goroutine makes in a loop, from a segment on. later is that from the next on.
func (w *walker) laterWait(g *timeline.Goroutine, index int, later *timeline.Segment) *timeline.Segment {
	s := &g.Segments[index]
	switch at := w.Stack(s.Stack); {
	case s.State != timeline.Waiting || later != nil && later.Stack == s.Stack:
		return later
	case at.Own && (at.Primitive == timeline.Select || at.Primitive == timeline.Cond) && index+1 < len(g.Segments):
		return s
	case w.EndOf(g, index)-s.Start < int64(time.Millisecond):
		return later
	}
	return nil
}

// awaited returns the wait whose ending stands for that of s. A loop waits all along for what ends its last
// wait: a batcher for its timer, whatever it takes in meanwhile, and a caller for its answer, whatever ticks meanwhile.
func (w *walker) awaited(s *timeline.Segment, in scope) *timeline.Segment {
	later := in.later
	switch {
	case later == nil || later.Stack != s.Stack:
		return s
	case w.Goroutines[later.Other] != nil && w.Goroutines[later.Other].Created > s.Start: // each turn asked anew, as retries do
		return s
	case later.Other == 0 && in.wait != nil, later.Other != 0 && s.Other == 0:
		return later
	case w.Stack(s.Stack).Primitive == timeline.Cond && w.Stack(later.OtherStack).Site != w.Stack(s.OtherStack).Site && !w.Stack(s.OtherStack).Own:
		return later
	}
	return s
}

// addSegment adds the steps of a part of a segment, or else returns the request's own goroutine in which the path goes on.
func (w *walker) addSegment(g *timeline.Goroutine, index int, part timeline.Interval, in scope) (next timeline.GoID) {
	s := &g.Segments[index]
	step := Step{Interval: part, Goroutine: g.ID, Stack: w.Stack(s.Stack), Began: s.Start}
	if part.Start >= in.until && s.State != timeline.Waiting {
		return 0
	}
	switch s.State {
	case timeline.Running:
		step.Kind = Computing
		step.Stack, step.Sampled = w.placeOfRun(g, index)
	case timeline.Assisting:
		step.Kind = Collecting
	case timeline.Runnable:
		step.Kind = Runnable
	case timeline.InSyscall:
		step.Kind = Syscall
		w.addUntil(step, w.EndOf(g, index), in)
		return 0
	default:
		return w.addWait(g, index, step, in)
	}
	w.add(step, in)
	return 0
}

// placeOfRun returns where a goroutine was while it ran. Its stack is known only where it was interrupted, or stopped by itself.
func (p *Process) placeOfRun(g *timeline.Goroutine, index int) (at *timeline.Stack, sampled bool) {
	s := &g.Segments[index]
	if s.Interrupted {
		return p.Stack(s.Stack), true
	}
	for i := index - 1; i >= 0 && i >= index-4; i-- {
		switch before := &g.Segments[i]; {
		case before.State == timeline.Running && before.Interrupted: // it has most likely gone on from there
			return p.Stack(before.Stack), true
		case before.State == timeline.Running, before.State == timeline.InSyscall, before.State == timeline.Waiting && before.Reason < timeline.Collector:
			return p.Between(before.Stack, s.Stack), false
		}
	}
	return p.Stack(s.Stack), false
}

func (w *walker) addWait(g *timeline.Goroutine, index int, step Step, in scope) (next timeline.GoID) {
	s, end := &g.Segments[index], w.EndOf(g, index)
	ender := w.awaited(s, in)
	step.Primitive = w.PrimitiveOf(s)
	wait := Wait{
		Outer: in.wait, Interval: timeline.Interval{Start: s.Start, End: end}, Waiter: g.ID, Stack: step.Stack, Primitive: step.Primitive,
		Holder: ender.Other, Release: w.Stack(ender.OtherStack), level: in.wait.depth() + 1,
	}
	in.until = min(in.until, step.End)
	waker := w.Goroutines[ender.Other]
	ending, timed := w.timedEnding(waker, wait.Release)
	if waker != nil && wait.Release.Calls("context.") >= 0 && (w.waitsInChain(waker.ID, in.wait) || step.Stack.Own && step.Stack.Innermost() != step.Stack.Function()) {
		ending, timed = GivenUp, true // whoever cancels a library's call, or one that it has given up on, was not what that waited for
	}
	switch {
	case step.Primitive == timeline.Collector || step.Primitive == timeline.Suspended || g.Segments[max(index-1, 0)].State == timeline.Assisting:
		step.Kind = Collecting
		w.add(step, in)
	case w.isDeclared(step):
		step.Kind = Declared
		w.addWhole(step, in)
	case step.Primitive == timeline.Network:
		step.Kind = Network
		w.addNoticedLate(step, s, end, in)
	case step.Primitive == timeline.Sleep || ender != s && ender.Other == 0:
		step.Kind = Sleeping
		w.addNoticedLate(step, s, end, in)
	case index == len(g.Segments)-1:
		step.Kind = Blocked
		w.addUnanswered(g, step, &wait, in)
	case timed && step.Primitive.IsLock(): // the runtime woke it, from no goroutine that the trace names
		step.Kind = Blocked
		w.add(step, in)
	case timed:
		step.Kind = ending
		w.addUnanswered(g, step, &wait, in)
	case isGathering(&wait):
		step.Kind, step.Gathering = Sleeping, true
		w.addUntil(step, end, in)
	case step.Primitive.IsLock():
		w.addLock(&wait, step.Start, in)
	case in.wait == nil && !step.Primitive.IsPool() && w.isJoin(waker, &wait):
		return waker.ID
	default:
		w.addHandOver(waker, &wait, step.Start, in)
	}
	return 0
}

// isGathering reports whether a goroutine that owes an answer waits for more to be handed in, from where its own
// waiter was. Those that come are only the next to wait, even if one of them fills the batch or meets its timer.
func isGathering(wait *Wait) bool {
	outer := wait.Outer
	return outer != nil && (wait.Primitive == timeline.Select || wait.Primitive == timeline.Receive) && !outer.Queued &&
		wait.Release.Own && wait.Release.Function() == outer.Stack.Function() && wait.Stack.Function() != outer.Stack.Function()
}

// timedEnding reports whether a wait was ended by a timer or by the end of a context, and not by anyone's work.
func (w *walker) timedEnding(waker *timeline.Goroutine, release *timeline.Stack) (Kind, bool) {
	switch {
	case waker == nil:
		return Sleeping, true
	case release.Own:
		return 0, false
	case release.Calls("context.") >= 0 && !w.runsOwnCode(waker):
		return GivenUp, true
	}
	return Sleeping, waker.Created != 0 && waker.Creator == 0
}

// isDeclared reports whether a wait is inside Fermata, at a time that its events account for.
func (w *walker) isDeclared(step Step) bool {
	for _, f := range step.Stack.Frames {
		if stack.Standard(f.Function) {
			continue
		}
		if !stack.Own(f.Function) || strings.Contains(f.Function, "/internal/spans") || step.Primitive.IsLock() {
			return false
		}
		for _, declared := range w.request.Declared {
			if declared.Overlap(step.Interval) > step.Length()/2 {
				return true
			}
		}
		return false
	}
	return false
}

// addNoticedLate adds a wait for a timer or the network. Go notices either only when a processor is between
// goroutines, so its end may have been a wait for a processor, by as much as it exceeds the shortest such wait.
func (w *walker) addNoticedLate(step Step, s *timeline.Segment, end int64, in scope) {
	late := min(int64(s.Amount)*int64(time.Microsecond), max(end-s.Start-step.Stack.Shortest, 0))
	if ready := max(end-late, step.Start); ready < step.End {
		tail := step
		tail.Kind, tail.Start, step.End = Runnable, ready, ready
		w.add(tail, in)
	}
	w.addUntil(step, end, in)
}

// isJoin reports whether the request itself started the goroutine that ended a wait, to do work of its own.
func (w *walker) isJoin(waker *timeline.Goroutine, wait *Wait) bool {
	return w.descends(waker, w.request.Goroutine, w.request.Start) && (wait.Primitive == timeline.WaitGroup || wait.Release.Own || w.runsOwnCode(waker))
}

// descends reports whether g is a goroutine, or was started by it, or by one that was, since a time.
func (p *Process) descends(g *timeline.Goroutine, ancestor timeline.GoID, since int64) bool {
	const maxGenerations = 16
	for i := 0; g != nil && i < maxGenerations; g, i = p.Goroutines[g.Creator], i+1 {
		if g.ID == ancestor {
			return true
		}
		if g.Created < since {
			break
		}
	}
	return false
}

// runsOwnCode reports whether a goroutine has been seen in the program's own code.
func (p *Process) runsOwnCode(g *timeline.Goroutine) bool {
	own, known := p.ownCode[g.ID]
	if !known {
		own = p.Stack(g.Entry).Own
		for i := 0; i < len(g.Segments) && !own; i++ {
			own = p.Stack(g.Segments[i].Stack).Own
		}
		p.ownCode[g.ID] = own
	}
	return own
}

// addUnanswered adds a wait that nobody's work ended. What it was for shows in other waits at the same place.
func (w *walker) addUnanswered(g *timeline.Goroutine, step Step, wait *Wait, in scope) {
	wait.Holder, wait.Release = 0, w.Stack(0)
	// Waits that nobody ended can form a circle.
	if !w.waitsInChain(g.ID, in.wait) {
		added := w.addAwaited(g, &step, wait, in)
		if added {
			return
		}
	}
	if step.Kind == Sleeping {
		w.addNoticedLate(step, &g.Segments[g.Index(step.End)], wait.End, in)
	} else {
		w.addUntil(step, wait.End, in)
	}
}

// addAwaited adds the steps of whoever was to end a wait and did not. It reports false if nobody shows.
func (w *walker) addAwaited(g *timeline.Goroutine, step *Step, wait *Wait, in scope) bool {
	if step.Primitive.IsLock() {
		holder, at := w.stillHolding(wait)
		if holder == nil || w.waitsInChain(holder.ID, in.wait) {
			return false
		}
		wait.Guessed = true
		w.addHold(holder.ID, at, step.Interval, wait, in)
		return true
	}
	if step.Kind != Blocked && step.Primitive == timeline.Receive { // its one channel was the timer's or the context's
		return false
	}
	switch child, answers := w.unfinishedChild(g, wait); {
	case child == nil:
	case !answers && step.Kind == Sleeping: // a select on a timer is as often a plain sleep, beside a side branch
		step.Suspect = w.placeOfUser(child, max(child.Index(step.End), 0))
	default:
		wait.level--
		in.wait = wait
		w.walk(child.ID, step.Start, step.End, in)
		return true
	}
	if in.pooled || !wait.Primitive.IsPool() && wait.Primitive != timeline.Send && !w.isTakenAndGivenBack(wait) {
		return false
	}
	return w.addHolders(wait, step.Start, in)
}

func (w *walker) waitsInChain(id timeline.GoID, wait *Wait) bool {
	for ; wait != nil; wait = wait.Outer {
		if wait.Waiter == id {
			return true
		}
	}
	return false
}

// unfinishedChild returns the last goroutine that g started to end a wait, and that had not finished by its end.
// Its like have ended such waits, which answers reports; or, where none has ended, the function that waited started it.
func (w *walker) unfinishedChild(g *timeline.Goroutine, wait *Wait) (_ *timeline.Goroutine, answers bool) {
	children := w.childrenOf(g.ID)
	for i := len(children) - 1; i >= 0 && children[i].Created >= w.request.Start; i-- {
		child := children[i]
		if child.Created > wait.Start || !w.runsOwnCode(child) || child.Segments[max(child.Index(wait.End), 0)].State == timeline.Gone {
			continue
		}
		byItsLike, byAny := w.answered(wait.Stack, child)
		if byItsLike || !byAny && w.Stack(child.CreatorStack).Innermost() == wait.Stack.Innermost() {
			return child, byItsLike
		}
	}
	return nil, false
}

// answered reports whether a goroutine that was started as child was has ended a wait at a stack, and whether any has, other than by a timeout.
func (w *walker) answered(at *timeline.Stack, child *timeline.Goroutine) (byItsLike, byAny bool) {
	wakes := w.resourceAt(at).wakes
	for _, wake := range wakes[:min(len(wakes), 256)] {
		waker := w.Goroutines[wake.Waker]
		if _, timed := w.timedEnding(waker, w.Stack(wake.WakerStack)); timed {
			continue
		}
		if waker.CreatorStack != 0 && startedAt(w.Stack(waker.CreatorStack)) == startedAt(w.Stack(child.CreatorStack)) {
			return true, true
		}
		byAny = true
	}
	return false, byAny
}

// startedAt returns the function with a go statement and the program's line that led there, whatever called that line.
func startedAt(creator *timeline.Stack) [2]string {
	return [2]string{creator.Innermost(), creator.Site}
}

// addWhole adds a step as it is.
func (w *walker) addWhole(step Step, in scope) {
	step.End = min(step.End, in.until)
	if step.Stack == nil {
		step.Stack = w.Stack(0)
	}
	if step.End > step.Start {
		step.Time, step.Wait, step.Join = float64(step.Length())*in.weight, in.wait, in.join
		w.steps = append(w.steps, step)
	}
}
