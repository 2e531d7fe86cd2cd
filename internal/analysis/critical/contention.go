package critical

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/timeline"
)

// This file finds who held what a goroutine waited for. The trace has no event for taking or releasing
// anything. It has only the waits, and who ended each from where: so a release shows if it woke someone.

// A resource is the waits that seem to be for one lock, pool or queue.
type resource struct {
	stacks map[timeline.StackID]bool
	wakes  []timeline.Wake // in order
	// takenAt is the first line at which each function has been seen to wait for it.
	takenAt map[string]int
}

func (p *Process) resourceAt(at *timeline.Stack) *resource {
	r := p.resources[at.Site]
	if r != nil {
		return r
	}
	r = &resource{stacks: map[timeline.StackID]bool{}, takenAt: map[string]int{}}
	for _, s := range p.Rivals(at) {
		r.stacks[s.ID], r.wakes = true, append(r.wakes, s.Wakes...)
		for _, i := range s.Named {
			if f := s.Frames[i]; r.takenAt[f.Function] == 0 || f.Line < r.takenAt[f.Function] {
				r.takenAt[f.Function] = f.Line
			}
		}
	}
	slices.SortFunc(r.wakes, func(a, b timeline.Wake) int { return cmp.Compare(a.End, b.End) })
	p.resources[at.Site] = r
	return r
}

// after returns the index of the first wake after t.
func (r *resource) after(t int64) int {
	return sort.Search(len(r.wakes), func(i int) bool { return r.wakes[i].End > t })
}

// addHold walks a goroutine for the time that it held what wait was for.
func (w *walker) addHold(holder timeline.GoID, release *timeline.Stack, held timeline.Interval, wait *Wait, in scope) {
	own := *wait
	own.Holder, own.Release = holder, release
	in.wait, in.later = &own, nil
	w.walk(holder, held.Start, held.End, in)
}

// addLock follows a lock back from one holder to the one before, until from.
func (w *walker) addLock(wait *Wait, from int64, in scope) {
	r := w.resourceAt(wait.Stack)
	holder, release, to := wait.Holder, wait.Release, wait.End
	for to > from {
		previous, found := w.previousRelease(r, holder, release, from, to)
		since := from
		if found {
			since = previous.End
		}
		if since < in.until {
			w.addHold(holder, release, timeline.Interval{Start: since, End: to}, wait, in)
		}
		holder, release, to = previous.Waker, w.Stack(previous.WakerStack), since
		w.visits++
	}
}

// previousRelease returns the release by which a lock came to a holder that let go at to, if that was after from.
func (w *walker) previousRelease(r *resource, holder timeline.GoID, release *timeline.Stack, from, to int64) (timeline.Wake, bool) {
	g, surelyHeld := w.Goroutines[holder], to
	for i := w.indexIn(g, to); i >= 0 && w.EndOf(g, i) > from && w.visits < maxVisits; i-- {
		w.visits++
		s, end := &g.Segments[i], w.EndOf(g, i)
		if s.State == timeline.Waiting && r.stacks[s.Stack] && s.Other != 0 && end < to {
			return timeline.Wake{Interval: timeline.Interval{Start: s.Start, End: end}, Waker: s.Other, WakerStack: s.OtherStack}, true
		}
		if s.State == timeline.Runnable || s.State == timeline.Running && !s.Interrupted {
			continue
		}
		if !r.isInside(w.Stack(s.Stack), release) {
			break
		}
		surelyHeld = s.Start
	}
	// It took the lock without waiting, so not before the last release. Releases while it surely held
	// the lock were of another one, which is taken at the same place.
	if i := r.after(surelyHeld-1) - 1; i >= 0 && r.wakes[i].End > from {
		return r.wakes[i], true
	}
	return timeline.Wake{}, false
}

func (*Process) indexIn(g *timeline.Goroutine, t int64) int {
	if g == nil {
		return -1
	}
	return g.Index(t)
}

// isInside reports whether a stack is in the function that released, and not before the line at which that takes the resource.
func (r *resource) isInside(at, release *timeline.Stack) bool {
	if len(release.Named) == 0 {
		return false
	}
	function := release.Function()
	if len(release.Named) > 1 { // a deferred closure releases for its function, and a wrapper for its caller
		if outer := release.Frames[release.Named[1]].Function; strings.HasPrefix(function, outer+".func") || isUnlockWrapper(function) {
			function = outer
		}
	}
	for _, f := range at.Frames {
		if f.Function == function {
			return f.Line >= r.takenAt[function]
		}
	}
	return false
}

func isUnlockWrapper(function string) bool {
	return strings.Contains(strings.ToLower(function[strings.LastIndexByte(function, '.')+1:]), "unlock")
}

// addHandOver adds a wait that a goroutine ended through a channel or the like.
func (w *walker) addHandOver(waker *timeline.Goroutine, wait *Wait, from int64, in scope) {
	started := waker.ID != wait.Waiter && w.descends(waker, wait.Waiter, wait.Start-int64(time.Second))
	switch library := wait.Stack.Own && !w.runsOwnCode(waker) && !wait.Release.Own; {
	case wait.Primitive.IsPool() && !(started && wait.Primitive == timeline.ConnectionPool): //nolint:staticcheck // a connection that it dialled itself is nobody else's
		wait.Queued = true
	case library || started && (wait.Primitive == timeline.WaitGroup || !wait.Stack.Own || waker.Created >= from-int64(time.Millisecond)):
		wait.level--
	default:
		wait.Queued = w.servedOthers(waker, wait)
	}
	// A waker that had itself been waiting for the same thing only passed it on.
	if outer := in.wait; outer != nil && wait.level > outer.level && outer.level > outer.Outer.depth() && w.resourceAt(outer.Stack).stacks[wait.Stack.ID] && !outer.Primitive.IsPool() {
		passed := *outer
		w.addHold(waker.ID, wait.Release, timeline.Interval{Start: from, End: wait.End}, &passed, in)
		return
	}
	if wait.Queued && !in.pooled {
		added := w.addHolders(wait, from, in)
		if added {
			return
		}
	}
	w.addHold(waker.ID, wait.Release, timeline.Interval{Start: from, End: wait.End}, wait, in)
}

// servedOthers reports whether the goroutine that ended a wait had ended another like it meanwhile, or had waited in the same way itself.
func (w *walker) servedOthers(waker *timeline.Goroutine, wait *Wait) bool {
	r := w.resourceAt(wait.Stack)
	// A broadcast wakes many at once, and is no queue.
	const broadcast = int64(500 * time.Microsecond)
	for _, wake := range r.wakes[r.after(wait.Start):r.after(wait.End)] {
		if wake.Waker == waker.ID && wake.End < wait.End-broadcast || wake.Waiter == waker.ID {
			return true
		}
	}
	return false
}

// isTakenAndGivenBack reports whether those that wait in the same way go on to end such waits themselves,
// or such waits are ended from further on in the very function that waits.
func (p *Process) isTakenAndGivenBack(wait *Wait) bool {
	r := p.resourceAt(wait.Stack)
	wakes := r.wakes[max(r.after(wait.Start)-64, 0):]
	woken := map[timeline.GoID]bool{}
	for _, wake := range wakes[:min(len(wakes), 256)] {
		if woken[wake.Waker] {
			return true
		}
		if release := p.Stack(wake.WakerStack); release.Own && release.Primitive != wait.Primitive && r.hasTaken(release) && release.Function() == wait.Stack.Function() {
			return true
		}
		woken[wake.Waiter] = true
	}
	return false
}

// A hold is the part of one goroutine's turn with a pool that fell in a wait.
type hold struct {
	timeline.Interval
	holder  timeline.GoID
	release *timeline.Stack
}

const (
	// requestHolds is about how many holds are walked for one request. Past a wait's share of it, its shorter ones are sampled.
	requestHolds = 64
	// maxReleases bounds the releases that are looked at for one wait.
	maxReleases = 20_000
)

// addHolders divides a wait among all that held the pool or served the queue meanwhile, each by how long.
// The goroutine that ended the wait is most often another victim, which had only just got its turn.
// It reports false if no holder shows.
func (w *walker) addHolders(wait *Wait, from int64, in scope) bool {
	during := timeline.Interval{Start: from, End: min(wait.End, in.until)}
	holds := w.findHolds(w.resourceAt(wait.Stack), during)
	var total int64
	for _, h := range holds {
		total += h.Length()
	}
	// Someone held it all the while, so holds that cover less than half have missed who.
	if total == 0 || total < during.Length()/2 {
		return false
	}
	wait.Queued, in.pooled = true, true
	// Each hold stands for the multiples of stride that fall in it, when the holds are laid end to end.
	maxHolds := math.Ceil(requestHolds * in.weight * float64(during.Length()) / float64(w.request.Length()))
	stride, reached := float64(total)/maxHolds, 0.0
	for _, h := range holds {
		end := reached + float64(h.Length())
		share := float64(h.Length()) / float64(total)
		if float64(len(holds)) > maxHolds {
			share = float64(int(end/stride+0.5)-int(reached/stride+0.5)) / maxHolds
		}
		reached = end
		if share > 0 {
			own := in
			own.weight *= share * float64(during.Length()) / float64(h.Length())
			w.addHold(h.holder, h.release, h.Interval, wait, own)
		}
	}
	return true
}

// findHolds looks at the releases during a wait, and at later ones for as long as anyone was still waiting.
func (w *walker) findHolds(r *resource, during timeline.Interval) (holds []hold) {
	wakes := r.wakes[r.after(during.Start):]
	wakes = wakes[:min(len(wakes), maxReleases)]
	busyUntil, last := during.End, -1
	for i, wake := range wakes {
		if wake.Start <= busyUntil {
			busyUntil, last = max(busyUntil, wake.End), i
		}
	}
	released := map[timeline.GoID]int64{}
	for _, wake := range wakes[:last+1] {
		g, release, earliest := w.Goroutines[wake.Waker], w.Stack(wake.WakerStack), max(released[wake.Waker], during.Start)
		released[wake.Waker] = wake.End
		if g == nil || earliest >= during.End || release.Calls("context.") >= 0 && !release.Own {
			continue
		}
		h := hold{timeline.Interval{Start: w.heldSince(r, g, release, earliest, wake.End), End: min(wake.End, during.End)}, g.ID, release}
		if h.Start >= h.End {
			continue
		}
		if !release.Own && !w.runsOwnCode(g) {
			w.passToUser(&h, r, g, wake.End)
		}
		holds = append(holds, h)
	}
	return holds
}

// heldSince returns when a goroutine took what it released at to, or earliest if it had by then.
func (w *walker) heldSince(r *resource, g *timeline.Goroutine, release *timeline.Stack, earliest, to int64) int64 {
	for i := g.Index(to); i >= 0 && w.EndOf(g, i) > earliest; i-- {
		w.visits++
		s := &g.Segments[i]
		if s.State != timeline.Waiting {
			continue
		}
		at := w.Stack(s.Stack)
		if r.stacks[s.Stack] || release.Own && (!at.Own || at.IsIdle() && !r.hasTaken(at)) {
			return w.EndOf(g, i)
		}
	}
	return max(earliest, g.Created)
}

// hasTaken reports whether a stack is past a line at which its function takes the resource.
func (r *resource) hasTaken(at *timeline.Stack) bool {
	f := at.Frames[at.Named[0]]
	return r.takenAt[f.Function] != 0 && f.Line > r.takenAt[f.Function]
}

// passToUser puts the goroutine that a library's goroutine held something for in its place: as
// net/http's reader of a connection does for whoever awaits the response.
func (w *walker) passToUser(h *hold, r *resource, g *timeline.Goroutine, released int64) {
	for i := min(g.Index(released)+1, len(g.Segments)-1); i >= 0 && w.EndOf(g, i) > h.Start; i-- {
		user := w.Goroutines[g.Segments[i].Other]
		if at := w.indexIn(user, (h.Start+h.End)/2); at >= 0 && !r.stacks[user.Segments[at].Stack] && w.Stack(user.Segments[at].Stack).Own {
			h.holder, h.release = user.ID, w.Stack(user.Segments[at].Stack)
			return
		}
	}
	user := w.Goroutines[g.Creator]
	at := w.indexIn(user, h.End)
	if creator := w.Stack(g.CreatorStack); creator.Own && g.Created <= h.Start && at >= 0 && user.Segments[at].State != timeline.Gone {
		h.holder, h.release = g.Creator, creator
	}
}

// waitersWith counts the other goroutines that waited for the same thing at some time during a wait. A lock
// was surely held until heldUntil, so those that were let in sooner waited for another that is taken at the same place.
func (p *Process) waitersWith(wait *Wait, heldUntil int64) int {
	r, waiters := p.resourceAt(wait.Stack), map[timeline.GoID]bool{}
	wakes := r.wakes[r.after(wait.Start):]
	for _, wake := range wakes[:min(len(wakes), maxReleases)] {
		if wake.Waiter != wait.Waiter && wake.Overlap(wait.Interval) > 0 && wake.Length() > wait.Length()/20 && (!wait.Primitive.IsLock() || wake.End >= heldUntil) {
			waiters[wake.Waiter] = true
		}
	}
	return len(waiters)
}
