package analysis

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/format"
	"github.com/fermata-go/fermata/internal/source"
	"github.com/fermata-go/fermata/internal/stops"
	"github.com/fermata-go/fermata/safepoint"
)

const maxOperations = 200

// A Stop is one stop of the world.
type Stop struct {
	ID              int64         `json:"id"`
	Start           time.Time     `json:"start"`
	Operation       string        `json:"operation"`
	TimeToSafepoint time.Duration `json:"time_to_safepoint_ns"`
	AtSafepoint     time.Duration `json:"at_safepoint_ns"`
	Release         time.Duration `json:"release_ns"`
	Attempts        []Interval    `json:"attempts"` // during which punctual workers were held
	Stragglers      []Straggler   `json:"stragglers"`
	Caller          string        `json:"caller,omitempty"`
	Error           string        `json:"error,omitempty"`
	Partial         bool          `json:"partial,omitempty"` // some of its events are not in the recording
}

// An Interval is a part of something longer.
type Interval struct {
	Offset time.Duration `json:"offset_ns"`
	Length time.Duration `json:"length_ns"`
}

// A Straggler is a worker that was late for a stop.
type Straggler struct {
	Interval
	Worker   string `json:"worker"`
	WorkerID int64  `json:"worker_id"`
	Cause    string `json:"cause,omitempty"`
	Where    string `json:"where,omitempty"`
	Poll     string `json:"poll,omitempty"`
	Stack    string `json:"stack,omitempty"`
}

// Length returns the time from first arming until every held worker ran again.
func (s *Stop) Length() time.Duration { return s.TimeToSafepoint + s.AtSafepoint + s.Release }

func newStop(parts *stops.Stop) Stop {
	s := Stop{ID: parts.ID, Partial: !parts.Whole(), Attempts: make([]Interval, 0, len(parts.Syncs)), Stragglers: []Straggler{}}
	s.Start, s.TimeToSafepoint, s.AtSafepoint, s.Release = parts.Phases()
	s.Start, s.Operation = s.Start.UTC(), cmp.Or(parts.Operation, parts.Begin).Str("operation")
	if op := parts.Operation; op != nil {
		s.Caller, s.Error = op.Str("caller"), op.Str("error")
	}
	for _, r := range parts.Syncs {
		s.Attempts = append(s.Attempts, Interval{r.Start().Sub(s.Start), r.Duration()})
	}
	for _, r := range parts.Stragglers {
		s.Stragglers = append(s.Stragglers, Straggler{
			Interval{r.Start().Sub(s.Start), r.Duration()}, r.Str("worker"), r.Num("worker_id"), r.Str("cause"), r.Str("where"), r.Str("poll"), r.Str("stack"),
		})
	}
	return s
}

// stopFinder passes on the stops among the records that it is given.
type stopFinder struct {
	stops.Assembler
	isPart perType[bool]
	onRun  func(*format.Info) // may be nil
}

func newStopFinder(found func(Stop)) *stopFinder {
	f := new(stopFinder)
	f.Found = func(parts *stops.Stop) { found(newStop(parts)) }
	f.isPart.choose = func(s *event.Schema) bool { return stops.IsPart(s.Name) }
	return f
}

func (f *stopFinder) add(r event.Record) bool {
	if f.isPart.of(r) {
		f.Add(r)
	}
	return true
}

// scan reads src into add, and finishes the finder's stops wherever a process's events end.
func (f *stopFinder) scan(ctx context.Context, src *source.Source, add func(event.Record) bool) error {
	src.OnRun = func(info *format.Info) {
		if f.Finish(); f.onRun != nil {
			f.onRun(info)
		}
	}
	defer f.Finish()
	return src.Each(ctx, add)
}

// Pauses describes a recording's stops.
type Pauses struct {
	Operations []OperationSummary `json:"operations"`
	Longest    []Stop             `json:"longest"`
}

// An OperationSummary describes the stops of one name.
type OperationSummary struct {
	Name            string `json:"name"`
	Failed          int64  `json:"failed"`
	TimeToSafepoint Spread `json:"time_to_safepoint"`
	AtSafepoint     Spread `json:"at_safepoint"`
	Release         Spread `json:"release"`
}

// top keeps the limit greatest of what it is offered, and about twice as many meanwhile.
type top[T any] struct {
	limit int
	size  func(*T) time.Duration
	least time.Duration // that can still get in
	items []T
}

func (t *top[T]) offer(item T) {
	if t.size(&item) >= t.least {
		if t.items = append(t.items, item); len(t.items)/2 > t.limit {
			t.least = t.size(&t.sorted()[t.limit-1]) + 1
		}
	}
}

func (t *top[T]) sorted() []T {
	slices.SortStableFunc(t.items, func(a, b T) int { return cmp.Compare(t.size(&b), t.size(&a)) })
	t.items = t.items[:min(len(t.items), t.limit)]
	return t.items
}

type pauseCounter struct {
	operations map[string]*OperationSummary
	longest    top[Stop]
}

func newPauseCounter(limit int) *pauseCounter {
	return &pauseCounter{map[string]*OperationSummary{}, top[Stop]{limit: limit, size: (*Stop).Length, items: []Stop{}}}
}

func (p *pauseCounter) add(s Stop) {
	op := entry(p.operations, s.Operation, maxOperations, func(name string) *OperationSummary { return &OperationSummary{Name: name} })
	op.TimeToSafepoint.add(s.TimeToSafepoint)
	op.AtSafepoint.add(s.AtSafepoint)
	op.Release.add(s.Release)
	if s.Error != "" {
		op.Failed++
	}
	p.longest.offer(s)
}

func (p *pauseCounter) finish() Pauses {
	result := Pauses{Operations: []OperationSummary{}, Longest: p.longest.sorted()}
	for _, name := range slices.Sorted(maps.Keys(p.operations)) {
		op := p.operations[name]
		op.TimeToSafepoint.finish()
		op.AtSafepoint.finish()
		op.Release.finish()
		result.Operations = append(result.Operations, *op)
	}
	return result
}

// FindPauses reads src once, and keeps the limit longest stops. limit is at least 1.
func FindPauses(ctx context.Context, src *source.Source, limit int) (Pauses, error) {
	p := newPauseCounter(limit)
	f := newStopFinder(p.add)
	err := f.scan(ctx, src, f.add)
	return p.finish(), err
}

// String names the worker, with the cause and place if they are known.
func (s Straggler) String() string {
	return safepoint.Straggler{Name: s.Worker, Cause: safepoint.Cause(s.Cause), Where: s.Where}.String()
}
