package catalog

import (
	"maps"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/event"
)

const (
	// MaxOpen bounds the stops that are waited for at once.
	MaxOpen = 256
	// maxSyncs bounds a stop that retried for minutes: it keeps the first attempts and the last.
	maxSyncs = 64
)

// IsPart reports whether events of this name belong to the stop whose id they carry.
func IsPart(name string) bool {
	switch name {
	case Begin.Name, Sync.Name, Straggler.Name, Operation.Name, End.Name:
		return true
	}
	return false
}

// A Stop is the events of one stop that have been seen.
type Stop struct {
	ID                    int64
	Begin, Operation, End *event.Record
	Syncs, Stragglers     []event.Record // stragglers are longest first
	attempts              int64
}

// Add adds a part.
func (s *Stop) Add(r event.Record) {
	switch r.Schema().Name {
	case Begin.Name:
		s.Begin = &r
	case Operation.Name:
		s.Operation = &r
	case End.Name:
		s.End = &r
	case Straggler.Name:
		at, _ := slices.BinarySearchFunc(s.Stragglers, r, func(a, b event.Record) int { return int(min(max(b.Duration()-a.Duration(), -1), 1)) })
		s.Stragglers = slices.Insert(s.Stragglers, at, r)[:min(len(s.Stragglers)+1, maxSyncs)]
	case Sync.Name:
		s.attempts++
		s.Syncs = append(s.Syncs[:min(len(s.Syncs), maxSyncs-1)], r)
	}
}

// Whole reports whether every part has been added.
func (s *Stop) Whole() bool {
	return s.Begin != nil && s.Operation != nil && s.End != nil &&
		s.attempts == s.Begin.Num("attempts") && int64(len(s.Stragglers)) == s.Begin.Num("stragglers")
}

// Phases returns when the stop was armed and the lengths of its three phases, which are
// zero for a part that is missing. They follow each other by construction, so laying them
// end to end keeps a step of the wall clock from tearing a stop.
func (s *Stop) Phases() (armed time.Time, begin, operation, end time.Duration) {
	if s.End != nil {
		end = s.End.Duration()
	}
	if s.Operation != nil {
		armed, operation = s.Operation.Start(), s.Operation.Duration()
	}
	if s.Begin != nil {
		armed, begin = s.Begin.Start(), s.Begin.Duration()
	}
	return armed, begin, operation, end
}

// An Assembler gathers a recording's stops.
type Assembler struct {
	// Found is called for each stop that has a safepoint.begin or a vm.operation, when
	// it is whole or nothing more can be expected of it.
	Found func(*Stop)
	open  map[int64]*Stop
}

// Add takes a part of a stop. It ignores an operation that stopped nothing.
func (a *Assembler) Add(r event.Record) {
	id := r.Num("safepoint_id")
	if id == 0 {
		return
	}
	s := a.open[id]
	if s == nil {
		if a.open == nil {
			a.open = map[int64]*Stop{}
		}
		if len(a.open) >= MaxOpen { // thresholds may leave every stop short of a part
			a.closeOldest(MaxOpen / 2)
		}
		s = &Stop{ID: id}
		a.open[id] = s
	}
	if s.Add(r); s.Whole() {
		a.close(s)
	}
}

// Finish gives up on the missing parts, as at the end of one process's events.
func (a *Assembler) Finish() { a.closeOldest(len(a.open)) }

func (a *Assembler) closeOldest(n int) {
	for _, id := range slices.Sorted(maps.Keys(a.open))[:n] {
		a.close(a.open[id])
	}
}

func (a *Assembler) close(s *Stop) {
	if delete(a.open, s.ID); s.Begin != nil || s.Operation != nil {
		a.Found(s)
	}
}
