package critical

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/timeline"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// This file looks for who has a lock that is still held when the trace ends. No release shows that, so
// all that it finds is worded as a guess.

// A lastSeen is where a goroutine was when the trace ended.
type lastSeen struct {
	*timeline.Goroutine
	at      *timeline.Stack
	since   int64
	waiting bool
}

// lastSeenAll returns the goroutines that were in the program's own code at the end, those that had been there longest first.
func (p *Process) lastSeenAll() []lastSeen {
	if p.atEnd != nil {
		return p.atEnd
	}
	p.atEnd = []lastSeen{}
	for _, g := range p.Goroutines {
		index := len(g.Segments) - 1
		last := &g.Segments[index]
		seen := lastSeen{g, p.Stack(last.Stack), last.Start, last.State == timeline.Waiting || last.State == timeline.InSyscall}
		if !seen.waiting {
			seen.at = p.placeOfUser(g, index)
		}
		if last.State != timeline.Gone && seen.at.Own {
			p.atEnd = append(p.atEnd, seen)
		}
	}
	slices.SortFunc(p.atEnd, func(a, b lastSeen) int { return cmp.Or(cmp.Compare(a.since, b.since), cmp.Compare(a.ID, b.ID)) })
	return p.atEnd
}

// pastTaking returns the goroutines that are past the taking of a lock, in a function that takes it or has released it.
func (p *Process) pastTaking(r *resource, at *timeline.Stack) (found []lastSeen) {
	found, known := p.holding[r]
	if known {
		return found
	}
	functions := map[string]bool{at.Function(): true}
	for _, wake := range r.wakes {
		functions[p.Stack(wake.WakerStack).Function()] = true
	}
	for _, g := range p.lastSeenAll() {
		isPast := slices.ContainsFunc(g.at.Frames, func(f stack.Frame) bool { return functions[f.Function] && f.Line > r.takenAt[f.Function] })
		if isPast && !r.stacks[g.at.ID] {
			found = append(found, g)
		}
	}
	p.holding[r] = found
	return found
}

// justAfter is how much later than a wait for a lock its holder may have stopped.
const justAfter = int64(time.Millisecond)

// stillHolding returns the goroutine that has been stuck past the taking of a lock since before a wait for
// it began, and where. It returns nil if there is none, or if another is past the taking somewhere else.
func (p *Process) stillHolding(wait *Wait) (*timeline.Goroutine, *timeline.Stack) {
	found := p.pastTaking(p.resourceAt(wait.Stack), wait.Stack)
	if !areAtOnePlace(found) || !found[0].waiting || found[0].since > wait.Start+justAfter {
		return nil, nil
	}
	return found[0].Goroutine, found[0].at
}

func areAtOnePlace(all []lastSeen) bool {
	return len(all) > 0 && !slices.ContainsFunc(all, func(g lastSeen) bool { return g.at.Site != all[0].at.Site })
}

// suspectOf returns where another goroutine is stuck that may have the lock of a step whose holder is not
// known. That is in a method of the same type, where it stopped shortly before; or else at another lock.
func (p *Process) suspectOf(step *Step) *timeline.Stack {
	const shortly = int64(time.Second)
	r, began := p.resourceAt(step.Stack), step.Began
	if len(p.pastTaking(r, step.Stack)) > 0 { // there are better suspects, and nothing to choose among them by
		return nil
	}
	var inMethods, atLocks []lastSeen
	receiver, _, isMethod := strings.Cut(step.Stack.Function(), ").")
	for _, g := range p.lastSeenAll() {
		if g.waiting && r.stacks[g.at.ID] {
			began = min(began, g.since)
		}
	}
	for _, g := range p.lastSeenAll() {
		switch {
		case !g.waiting || r.stacks[g.at.ID]:
		case g.at.Primitive.IsLock():
			atLocks = append(atLocks, g)
		case isMethod && g.at.Calls(receiver+").") >= 0 && !g.at.IsIdle() && g.since > max(p.Start, began-shortly) && g.since <= began+justAfter:
			inMethods = append(inMethods, g)
		}
	}
	switch {
	case areAtOnePlace(inMethods):
		return inMethods[0].at
	case len(inMethods) == 0 && len(atLocks) > 0 && atLocks[0].since < began+shortly && atLocks[0].since > began-shortly:
		return atLocks[0].at
	}
	return nil
}
