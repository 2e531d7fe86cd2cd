package critical

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/timeline"
)

// A Finding is the steps of a path that have one reason.
type Finding struct {
	Kind Kind
	// Key is the same for the findings of other requests that have the same reason.
	Key  string
	Time time.Duration
	// Interval is from the first step's start to the last one's end.
	timeline.Interval
	Waits int // how many times it waited

	Place     Place // where it waited or computed
	Sampled   bool  // it was interrupted there, so that the calls within Place are known too
	Primitive timeline.Primitive
	Leaf      *timeline.Stack   // where the time was spent, which for a library's call may be in another goroutine
	Through   []*timeline.Stack // Leaf, and the waits inside libraries that led to it
	GaveUp    bool              // the request stopped waiting at Join before the goroutine had finished
	Join      *timeline.Stack   // where the request waited for the goroutine that this was in, or nil
	Span      *Span             // the longest of those of the name that most of the time was in, or nil
	Spans     int               // how many of that name

	Between   *Finding // of sleeps: the calls that they were between
	Gathering bool     // of a wait that counts as one for a timer: it was for a batch to fill
	Suspect   Place    // where a goroutine was that it may have waited for, if the trace does not show who

	// Of a contended wait.
	Holder     Place // where those let go that held it longest
	Holders    int   // how many times they held it
	HolderTime time.Duration
	Serving    string // the request that they served, or ""
	Guessed    bool   // the holder has yet to let go
	Queued     bool
	Backlog    bool     // it waited through many turns, of which none was long
	GivenBack  bool     // those that wait go on to release, as with a semaphore
	Waiters    int      // other goroutines that waited at the same time
	Doing      *Finding // what the holders did most

	Users     Users     // of a wait for a processor, and of time that the kernel withheld
	Allocator Allocator // of the collector's work
	Stop      *timeline.WorldStop
	Straggler Place // that the stop waited for

	steps []*Step
}

// Findings sums a path up. The times add up to that of the steps, and the longest comes first.
func (p *Process) Findings(steps []Step) []*Finding {
	pointers := make([]*Step, len(steps))
	for i := range steps {
		pointers[i] = &steps[i]
	}
	return p.findings(pointers, 0)
}

// Steps returns the finding's steps.
func (f *Finding) Steps() (steps []Step) {
	for _, step := range f.steps {
		steps = append(steps, *step)
	}
	return steps
}

func totalTime(steps []*Step) (total float64) {
	for _, step := range steps {
		total += step.Time
	}
	return total
}

// waitAt returns the wait on the way to a step that has a level, or nil.
func (s *Step) waitAt(level int) (found *Wait) {
	for wait := s.Wait; wait.depth() >= level; wait = wait.Outer {
		found = wait
	}
	return found
}

// caller returns the innermost stack on the way to a step that is in the program's own code, and its goroutine.
func (s *Step) caller() (*timeline.Stack, timeline.GoID) {
	at, id := s.Stack, s.Goroutine
	for wait := s.Wait; !at.Own && wait != nil && wait.level == wait.Outer.depth(); wait = wait.Outer {
		at, id = wait.Stack, wait.Waiter
	}
	return at, id
}

// gaveUp reports whether the step is in a goroutine that its waiter did not wait out.
func (s *Step) gaveUp() bool { return s.Wait != nil && s.Wait.Holder == 0 }

// keyOf returns the kind and the key of the finding that a step belongs to, as seen from a level.
func (p *Process) keyOf(s *Step, level int) (Kind, string) {
	if s.Kind == WorldStopped && !strings.HasPrefix(s.Stop.Reason, "GC") {
		return s.Kind, p.Stack(s.Stop.Stack).Site
	}
	if s.Kind >= Runnable {
		return s.Kind, ""
	}
	if wait := s.waitAt(level + 1); wait != nil {
		if wait.Primitive.IsLock() {
			return Contended, wait.Stack.Function()
		}
		return Contended, wait.Stack.Site
	}
	at, _ := s.caller()
	switch {
	case s.Kind == Untraced || s.Kind == Computing:
		return s.Kind, ""
	case s.Kind != GivenUp && at.Own && at.Named[0] > 0 && strings.HasPrefix(at.Frames[at.Named[0]-1].Function, "database/sql."):
		return Network, p.functionsOf(at) // however its driver waits
	case s.Kind == Syscall && (s.Stack.Calls("net.") >= 0 || s.Stack.Calls("net/http.") == 0):
		return Network, p.functionsOf(at)
	case s.Kind == Network && s.Stack.Calls("os.") >= 0 && s.Stack.Calls("net.") < 0: // a pipe
		return Syscall, p.functionsOf(at)
	}
	return s.Kind, p.functionsOf(at)
}

// maxDetailed is how many findings are looked into. The rest are too small to be named.
const maxDetailed = 6

func (p *Process) findings(steps []*Step, level int) (findings []*Finding) {
	type identity struct {
		kind Kind
		key  string
	}
	byKey := map[identity]*Finding{}
	for _, step := range steps {
		kind, key := p.keyOf(step, level)
		f := byKey[identity{kind, key}]
		if f == nil {
			f = &Finding{Kind: kind, Key: fmt.Sprint(kind, " ", key), Interval: step.Interval}
			byKey[identity{kind, key}], findings = f, append(findings, f)
		}
		f.steps, f.Start, f.End = append(f.steps, step), min(f.Start, step.Start), max(f.End, step.End)
	}
	for _, f := range findings {
		f.Time = time.Duration(totalTime(f.steps))
	}
	slices.SortStableFunc(findings, func(a, b *Finding) int { return cmp.Compare(b.Time, a.Time) })
	for i, f := range findings {
		switch {
		case level > 0 && i > 0 && f.Kind >= Contended: // of a holder, only what it did most is told
		case f.Kind == Contended:
			p.describeContention(f, level+1, i < maxDetailed && f.Time >= findings[0].Time/20)
		case f.Kind < Contended:
			p.describeWork(f)
		case i < maxDetailed && f.Time >= findings[0].Time/20:
			p.describeProcess(f)
		}
	}
	for _, f := range findings {
		if f.Kind == Sleeping {
			f.Between = callsAround(f, findings)
		}
	}
	return findings
}

// describeWork fills in a finding of the goroutines' own work, calls and sleeps.
func (p *Process) describeWork(f *Finding) {
	callers, sampled, leaves, joins := weights{}, weights{}, weights{}, weights{}
	waits, names, spans := map[int64]float64{}, map[string]float64{}, map[*Span]bool{}
	var primitives [timeline.Suspended + 1]float64
	for _, step := range f.steps {
		at, id := step.caller()
		callers[at] += step.Time
		leaves[step.Stack] += step.Time
		primitives[step.Primitive] += step.Time
		if step.Sampled {
			sampled[at] += step.Time
		}
		if step.gaveUp() {
			joins[step.Wait.Stack] += step.Time
		} else if step.Join != nil {
			joins[step.Join] += step.Time
		}
		if step.Kind != Syscall || f.Kind == Syscall {
			waits[step.Began] += step.Time
		}
		if span := p.spanAt(id, step.Start+step.Length()/2, false); span != nil {
			names[span.Name] += step.Time
			spans[span] = true
		}
	}
	_, longest := greatest(waits)
	for _, amount := range waits {
		if amount >= longest/20 { // one long wait among short ones is not many
			f.Waits++
		}
	}
	f.Leaf = leaves.heaviest()[0]
	longestStep := slices.MaxFunc(f.steps, func(a, b *Step) int {
		return cmp.Or(cmp.Compare(leaves[a.Stack], leaves[b.Stack]), cmp.Compare(a.Time, b.Time))
	})
	f.Gathering, f.Suspect.Stack = longestStep.Gathering, longestStep.Suspect
	f.Through, f.GaveUp = []*timeline.Stack{longestStep.Stack}, longestStep.gaveUp()
	for wait := longestStep.Wait; wait != nil && wait.level == wait.Outer.depth(); wait = wait.Outer {
		f.Through = append(f.Through, wait.Stack)
	}
	f.Primitive = timeline.Primitive(slices.Index(primitives[:], slices.Max(primitives[:])))
	if f.Kind == Computing {
		p.placeComputing(f, callers, sampled)
	} else {
		f.Place = Place{Stack: callers.heaviest()[0]}
	}
	if f.Kind == Blocked && f.Primitive.IsLock() {
		f.Suspect.Stack = p.suspectOf(longestStep)
	}
	if joins.total() > float64(f.Time)/2 {
		f.Join = joins.heaviest()[0]
	}
	if name, amount := greatest(names); amount > float64(f.Time)/2 {
		for span := range spans {
			if span.Name != name {
				continue
			}
			f.Spans++
			if f.Span == nil || cmp.Or(cmp.Compare(span.Length(), f.Span.Length()), cmp.Compare(f.Span.Start, span.Start)) > 0 {
				f.Span = span
			}
		}
	}
}

// placeComputing names where a goroutine computed only if its samples show that, or else if it stopped so
// often in one function that it can hardly have been elsewhere.
func (*Process) placeComputing(f *Finding, all, sampled weights) {
	const manyStops = 8
	switch {
	case sampled.total() >= float64(f.Time)/3:
		f.Place, _ = sampled.hottest()
		f.Sampled = true
	case len(f.steps) >= manyStops:
		if place, amount := all.hottest(); amount >= float64(f.Time)/2 && place.Stack.Own {
			f.Place = place
		}
	}
	if f.Place.Known() {
		f.Leaf = f.Place.Stack
	}
}

// callsAround returns the calls that came both before and after sleeps, from the same code.
func callsAround(sleeps *Finding, findings []*Finding) *Finding {
	for _, calls := range findings {
		if calls.Kind != Network && calls.Kind != GivenUp || calls.Start >= sleeps.Start || calls.End <= sleeps.End || calls.Waits < sleeps.Waits || !sleeps.Place.Known() {
			continue
		}
		named := sleeps.Place.Stack.Named
		for _, i := range named[:min(len(named), 2)] {
			if calls.Place.Stack.Calls(sleeps.Place.Stack.Frames[i].Function) >= 0 {
				return calls
			}
		}
	}
	return nil
}

// functionsOf tells stacks apart by their own functions, of which the innermost may be shared by all.
func (p *Process) functionsOf(s *timeline.Stack) string {
	key, known := p.functions[s]
	if !known {
		for _, i := range s.Named[:min(len(s.Named), 4)] {
			key += s.Frames[i].Function + " "
		}
		p.functions[s] = key
	}
	return key
}

// maxLevels is how far a chain of waits is followed in words.
const maxLevels = 4

func (p *Process) describeContention(f *Finding, level int, detailed bool) {
	byHolder, waits := map[string]float64{}, map[int64]bool{}
	joins := weights{}
	var longest *Wait
	for _, step := range f.steps {
		wait := step.waitAt(level)
		byHolder[p.functionsOf(wait.Release)] += step.Time
		waits[wait.Start], f.Queued = true, f.Queued || wait.Queued
		if step.Join != nil && level == 1 {
			joins[step.Join] += step.Time
		}
		if longest == nil || wait.Length() > longest.Length() {
			longest = wait
		}
	}
	outer := &Step{Stack: longest.Stack, Goroutine: longest.Waiter, Wait: longest.Outer}
	at, waiter := outer.caller()
	f.Place, f.Leaf, f.Primitive, f.Waits = Place{Stack: at}, longest.Stack, longest.Primitive, len(waits)
	f.Span = p.spanAt(waiter, longest.Start+longest.Length()/2, false)
	if joins.total() > float64(f.Time)/2 {
		f.Join = joins.heaviest()[0]
	}
	if !detailed {
		return
	}
	f.Guessed, f.GivenBack = longest.Guessed, f.Queued && p.isTakenAndGivenBack(longest)
	key, amount := greatest(byHolder)
	var held []*Step
	releases, holds, served := weights{}, map[*Wait]int64{}, map[string]float64{}
	for _, step := range f.steps {
		if wait := step.waitAt(level); p.functionsOf(wait.Release) == key {
			held, holds[wait] = append(held, step), holds[wait]+step.Length()
			releases[wait.Release] += step.Time
			if request := p.spanAt(wait.Holder, step.Start+step.Length()/2, true); request != nil {
				served[request.Name] += step.Time
			}
		}
	}
	if len(held) == 0 {
		return
	}
	f.Holder, f.Holders, f.HolderTime = Place{Stack: releases.heaviest()[0]}, len(holds), time.Duration(amount)
	if name, n := greatest(served); n > amount/2 {
		f.Serving = name
	}
	const manyTurns = 5
	f.Backlog = len(holds) >= manyTurns && slices.Max(slices.Collect(maps.Values(holds))) < int64(f.Time)/3
	var heldUntil int64
	if !f.Backlog {
		heldUntil = slices.MaxFunc(held, func(a, b *Step) int { return cmp.Compare(a.Length(), b.Length()) }).End
	}
	f.Waiters = p.waitersWith(longest, heldUntil)
	if level < maxLevels {
		f.Doing = p.findings(held, level)[0]
		f.Holder.Named = p.holdingFrame(f)
	}
}

// holdingFrame returns which of the holder's named frames held a lock or a pool. The innermost may only be a
// wrapper that lets go, so it is the first that the holder's work was in too.
func (p *Process) holdingFrame(f *Finding) int {
	const maxWrappers = 2
	release := f.Holder.Stack
	for named := range release.Named {
		function := Place{release, named}.Function()
		if f.Guessed && p.resourceAt(f.Leaf).takenAt[function] != 0 {
			return named
		}
		if !f.Guessed && named <= maxWrappers && (f.Primitive.IsLock() || f.GivenBack) && f.Doing.Place.Known() && f.Doing.Place.Stack.Has(function) {
			return named
		}
	}
	return 0
}

func (p *Process) describeProcess(f *Finding) {
	switch f.Kind {
	case Runnable, Throttled, Starved:
		f.Users = p.usersDuring(f.steps)
		if f.Users.Collector > f.Users.Share {
			f.Allocator = p.allocatorBefore(f.Interval)
		}
	case Collecting:
		f.Allocator = p.allocatorBefore(f.Interval)
		callers := weights{}
		for _, step := range f.steps {
			callers[step.Stack] += step.Time
		}
		f.Place, _ = callers.hottest()
		f.Leaf = callers.heaviest()[0]
		if f.Leaf.Has("runtime.GC") { // which first waits out any cycle that allocation began
			f.Allocator.ForcedBy.Stack = f.Leaf
		}
	case WorldStopped:
		stops := map[*timeline.WorldStop]bool{}
		for _, step := range f.steps {
			stops[step.Stop] = true
			if f.Stop == nil || step.Stop.Length() > f.Stop.Length() {
				f.Stop = step.Stop
			}
		}
		f.Waits, f.Place, f.Straggler, f.Allocator = len(stops), Place{Stack: p.Stack(f.Stop.Stack)}, p.stragglerOf(f.Stop), p.allocatorBefore(f.Interval)
	default:
	}
}
