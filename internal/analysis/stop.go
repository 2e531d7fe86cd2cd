package analysis

import (
	"context"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/sys/stack"
	"github.com/fermata-go/fermata/safepoint"
)

// A Stop is one stop of the world.
type Stop struct {
	ID              int64         `json:"id"`
	Start           time.Time     `json:"start"`
	Operation       string        `json:"operation"`
	TimeToSafepoint time.Duration `json:"time_to_safepoint_ns"`
	AtSafepoint     time.Duration `json:"at_safepoint_ns"`
	Release         time.Duration `json:"release_ns"`
	Attempts        []Interval    `json:"attempts"`   // during which punctual workers were held
	Stragglers      []Straggler   `json:"stragglers"` // the culprit first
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
	Worker   string       `json:"worker"`
	WorkerID int64        `json:"worker_id"`
	Cause    string       `json:"cause,omitempty"`
	Where    string       `json:"where,omitempty"`
	Poll     string       `json:"poll,omitempty"`
	Stack    *stack.Stack `json:"stack,omitempty"`
}

// String names the worker, with the cause and place if they are known.
func (s Straggler) String() string {
	return safepoint.Straggler{Name: s.Worker, Cause: safepoint.Cause(s.Cause), Where: s.Where}.String()
}

// Length returns the time from first arming until every held worker ran again.
func (s *Stop) Length() time.Duration { return s.TimeToSafepoint + s.AtSafepoint + s.Release }

// newStop makes a copy that pins no record.
func (t *texts) newStop(parts *catalog.Stop) Stop {
	s := Stop{
		ID: int64(parts.ID), Operation: t.copy(parts.Name), Partial: !parts.Whole(),
		Attempts: make([]Interval, 0, len(parts.Syncs)), Stragglers: make([]Straggler, 0, len(parts.Stragglers)),
	}
	s.Start, s.TimeToSafepoint, s.AtSafepoint, s.Release = parts.Phases()
	s.Start = s.Start.UTC()
	if op := parts.Operation; op != nil {
		s.Caller, s.Error = t.copy(op.Fields.Caller), t.copy(op.Fields.Error)
	}
	for _, attempt := range parts.Syncs {
		s.Attempts = append(s.Attempts, Interval{attempt.Start().Sub(s.Start), attempt.Duration()})
	}
	for _, late := range parts.Stragglers {
		f := late.Fields
		s.Stragglers = append(s.Stragglers, Straggler{
			Interval{late.Start().Sub(s.Start), late.Duration()}, t.copy(f.Worker), int64(f.WorkerID), t.copy(f.Cause), t.copy(f.Where), t.copy(f.Poll), f.Stack,
		})
	}
	return s
}

// size returns about how many bytes the stop takes.
func (s *Stop) size() int { return 200 + len(s.Error) + 16*len(s.Attempts) + 100*len(s.Stragglers) }

// stopFinder passes on the stops among the records that it is given.
type stopFinder struct {
	catalog.Assembler
	isPart perType[bool]
	texts  texts
	onRun  func(*format.Info) // may be nil
}

func newStopFinder(found func(Stop)) *stopFinder {
	f := new(stopFinder)
	f.Found = func(parts *catalog.Stop) {
		if parts.Begin != nil || parts.Operation != nil { // else not even its time is known
			found(f.texts.newStop(parts))
		}
	}
	f.isPart.choose = func(s *event.Schema) bool { return catalog.IsPart(s.Name) }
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
		if src.Grouped() { // else more of the last process's events may follow
			f.Finish()
		}
		if f.onRun != nil {
			f.onRun(info)
		}
	}
	defer f.Finish()
	return src.Each(ctx, add)
}

// Slow reports whether the stop was long, failed or had a straggler.
func (s *Stop) Slow() bool {
	var culprit string
	if late := s.culprit(); late != nil {
		culprit = late.Worker
	}
	return catalog.IsSlow(s.Length(), catalog.Slow, s.Error, culprit)
}

// pause returns how long the stop's last attempt held workers.
func (s *Stop) pause() time.Duration {
	if len(s.Attempts) == 0 {
		return s.Length()
	}
	return s.Attempts[len(s.Attempts)-1].Length + s.AtSafepoint + s.Release
}

// culprit returns the straggler that [catalog.Stop.Culprit] names, or nil.
func (s *Stop) culprit() *Straggler {
	if len(s.Stragglers) == 0 {
		return nil
	}
	return &s.Stragglers[0]
}
