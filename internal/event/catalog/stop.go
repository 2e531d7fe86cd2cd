package catalog

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/event"
)

// Slow is the default length from which an operation or a wait is slow.
const Slow = 10 * time.Millisecond

// IsSlow is the one meaning of "slow" for an operation or a wait: it lasted as long as threshold,
// failed, or had a straggler.
func IsSlow(length, threshold time.Duration, failure, straggler string) bool {
	return length >= threshold || failure != "" || straggler != ""
}

const (
	// MaxOpen bounds the stops that are waited for at once.
	MaxOpen = 256
	// maxParts bounds the attempts and the stragglers of a stop. One that retried for minutes keeps its
	// first attempts and its last.
	maxParts = 64
)

// IsPart reports whether events of this name belong to the stop whose id they carry.
func IsPart(name string) bool {
	switch name {
	case Begin.Name, Sync.Name, Straggler.Name, Operation.Name, End.Name:
		return true
	}
	return false
}

// A Part is one event of a stop.
type Part[T any] struct {
	event.Record
	Fields T
}

// A Stop is the events of one stop that have been seen.
type Stop struct {
	ID         uint64
	Name       string
	Begin      *Part[BeginFields]
	Operation  *Part[OperationFields]
	End        *Part[EndFields]
	Syncs      []Part[SyncFields]
	Stragglers []Part[StragglerFields] // the culprit first

	attempts int
	hadEnd   bool // at the assembler's last Settle
}

// Whole reports whether every part has been added.
func (s *Stop) Whole() bool {
	return s.Begin != nil && s.Operation != nil && s.End != nil &&
		s.attempts == s.Begin.Fields.Attempts && len(s.Stragglers) == s.Begin.Fields.Stragglers
}

// Culprit names the straggler that was late longest, or returns "" if there was none.
func (s *Stop) Culprit() string {
	if len(s.Stragglers) == 0 {
		return ""
	}
	return s.Stragglers[0].Fields.Worker
}

// addStraggler keeps the order in which the synchronizer emitted them, wherever their lengths do not
// decide: two that were given up together are equally late, but for the rounding of their times.
func (s *Stop) addStraggler(late Part[StragglerFields]) {
	at := slices.IndexFunc(s.Stragglers, func(other Part[StragglerFields]) bool { return other.Duration() < late.Duration()-time.Microsecond })
	if at < 0 {
		at = len(s.Stragglers)
	}
	s.Stragglers = slices.Insert(s.Stragglers, at, late)
	s.Stragglers = s.Stragglers[:min(len(s.Stragglers), maxParts)]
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

// An Assembler puts the events of stops back together, for the bridge and the analysis alike.
type Assembler struct {
	// Found is called once for each stop, when it is whole or nothing more can be expected of it.
	Found func(*Stop)
	open  map[uint64]*Stop
}

// Add takes any record, and reports whether it is part of a stop. An operation that stopped nothing is not.
func (a *Assembler) Add(r event.Record) bool {
	var s *Stop
	switch r.Schema().Name {
	case Begin.Name:
		f := Begin.Decode(r)
		s = a.stop(f.SafepointID, f.Operation)
		s.Begin = &Part[BeginFields]{r, f}
	case Operation.Name:
		f := Operation.Decode(r)
		if f.SafepointID == 0 {
			return false
		}
		s = a.stop(f.SafepointID, f.Operation)
		s.Operation = &Part[OperationFields]{r, f}
	case End.Name:
		f := End.Decode(r)
		s = a.stop(f.SafepointID, f.Operation)
		s.End = &Part[EndFields]{r, f}
	case Straggler.Name:
		f := Straggler.Decode(r)
		s = a.stop(f.SafepointID, f.Operation)
		s.addStraggler(Part[StragglerFields]{r, f})
	case Sync.Name:
		f := Sync.Decode(r)
		s = a.stop(f.SafepointID, f.Operation)
		s.attempts++
		s.Syncs = append(s.Syncs[:min(len(s.Syncs), maxParts-1)], Part[SyncFields]{r, f})
	default:
		return false
	}
	if s.Whole() {
		a.close(s)
	}
	return true
}

func (a *Assembler) stop(id uint64, name string) *Stop {
	if a.open[id] == nil {
		if a.open == nil {
			a.open = map[uint64]*Stop{}
		}
		if len(a.open) >= MaxOpen { // thresholds may leave every stop short of a part
			a.closeOldest(MaxOpen / 2)
		}
		a.open[id] = &Stop{ID: id, Name: name}
	}
	return a.open[id]
}

// Settle gives up on the missing parts of each stop that already had its end at the last call.
func (a *Assembler) Settle() {
	for _, s := range a.open {
		if s.hadEnd {
			a.close(s)
		}
		s.hadEnd = s.End != nil
	}
}

// Ending reports whether any stop's function ended after since, and its last held worker has yet to run again.
func (a *Assembler) Ending(since time.Time) bool {
	for _, s := range a.open {
		if s.Operation != nil && s.End == nil && s.Operation.End().After(since) {
			return true
		}
	}
	return false
}

// Finish gives up on all the missing parts, as at the end of one process's events.
func (a *Assembler) Finish() { a.closeOldest(len(a.open)) }

func (a *Assembler) closeOldest(n int) {
	for _, s := range slices.SortedFunc(maps.Values(a.open), func(a, b *Stop) int { return cmp.Compare(a.ID, b.ID) })[:n] {
		a.close(s)
	}
}

func (a *Assembler) close(s *Stop) {
	delete(a.open, s.ID)
	a.Found(s)
}
