package stats

import (
	"iter"
	"runtime"
	"slices"
	"sync"
	"time"
	"weak"
)

// A Set holds values for as long as something else does.
type Set[T any] struct{ refs sync.Map }

// Add includes p.
func (s *Set[T]) Add(p *T) {
	ref := weak.Make(p)
	s.refs.Store(ref, nil)
	runtime.AddCleanup(p, func(ref weak.Pointer[T]) { s.refs.Delete(ref) }, ref)
}

// All yields the values in any order.
func (s *Set[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for ref := range s.refs.Range {
			if p := ref.(weak.Pointer[T]).Value(); p != nil && !yield(p) {
				return
			}
		}
	}
}

// Status is what the process's synchronizers and runtimes are doing.
type Status struct {
	States     map[string]int64 `json:"states"` // how many workers are in each
	Workers    []Worker         `json:"workers"`
	Operations []Operation      `json:"operations"`
	Stops      []Stop           `json:"stops"` // the latest first
	Queued     int64            `json:"queued"`
	Loans      int64            `json:"loans"`
	Graces     int64            `json:"graces"`

	// Limit bounds each list, and is what the reader asks for.
	Limit int `json:"-"`
}

// A Worker is one worker.
type Worker struct {
	ID    uint64 `json:"id"`
	Name  string `json:"name"`
	State string `json:"state"`
}

// An Operation is one in progress.
type Operation struct {
	Kind       string        `json:"kind"`
	Name       string        `json:"name"`
	Phase      string        `json:"phase"`
	Elapsed    time.Duration `json:"elapsed_ns"`
	WaitingFor []string      `json:"waiting_for"`
}

// A Stop is one that has ended.
type Stop struct {
	Start           time.Time     `json:"start"`
	Operation       string        `json:"operation"`
	TimeToSafepoint time.Duration `json:"time_to_safepoint_ns"`
	AtSafepoint     time.Duration `json:"at_safepoint_ns"`
	Straggler       string        `json:"straggler"`
	Failed          bool          `json:"failed"`
}

// Reporters add their packages' parts. They are set when those are initialized.
var Reporters []func(*Status)

// Read returns the status now, with at most limit items in each list. It answers during a pause.
func Read(limit int) Status {
	s := Status{States: map[string]int64{}, Workers: []Worker{}, Operations: []Operation{}, Stops: []Stop{}, Limit: limit}
	for _, report := range Reporters {
		report(&s)
	}
	slices.SortFunc(s.Stops, func(a, b Stop) int { return b.Start.Compare(a.Start) })
	s.Stops = s.Stops[:min(len(s.Stops), limit)]
	return s
}
