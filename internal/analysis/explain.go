package analysis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/format"
)

// A Question says what to explain: one trace, one stop, or else the slowest in a window.
type Question struct {
	Window
	Trace     TraceID
	Safepoint int64
	Top       int // how many requests, and how many tasks
}

// An Explanation says where the time of one request, task or stop went.
type Explanation struct {
	Subject      string        `json:"subject"`
	Trace        TraceID       `json:"trace_id,omitzero"`
	Start        time.Time     `json:"start"`
	Length       time.Duration `json:"length_ns"`
	Parts        []Part        `json:"parts"` // they do not overlap, and add up to Length
	Stops        []Stop        `json:"stops"` // that held it
	Surroundings Surroundings  `json:"surroundings"`
	Caveats      []string      `json:"caveats"`
	Verdict      Verdict       `json:"verdict"`

	stop, task bool // what the subject is
}

// A subject is what the first reading chose, and the second gathers the evidence for.
type subject struct {
	run        string // its recorder's id
	start, end int64
	trace      TraceID
	longest    event.Record // of its events, if it is not a stop
	stop       *Stop
	*evidence  // nil but from its gathering to its explanation
}

func (s *subject) length() time.Duration { return time.Duration(s.end - s.start) }

// mayOwn is the part of owns that needs only an event's trace and times.
func (s *subject) mayOwn(trace *TraceID, start, end int64) bool {
	if s.trace != (TraceID{}) {
		return s.trace == *trace
	}
	// A worker is reused, so its events are the subject's only within the subject's time.
	return start >= s.start-int64(time.Microsecond) && end <= s.end+int64(time.Microsecond)
}

// owns reports whether r is one of the subject's own events.
func (s *subject) owns(r event.Record) bool {
	start, end := r.UnixNano()
	switch trace := TraceID(r.TraceID()); {
	case s.stop != nil || !s.mayOwn(&trace, start, end):
		return false
	case s.trace != TraceID{}:
		return true
	case s.longest.Worker().ID != 0:
		return r.Worker().ID == s.longest.Worker().ID
	}
	return start == s.start && end == s.end && r.Schema().Name == s.longest.Schema().Name
}

// Explain reads src twice, or more often if the subjects have much evidence, so it must be kept.
func Explain(ctx context.Context, src *source.Source, q *Question) ([]Explanation, error) {
	subjects, err := choose(ctx, src, q)
	if err != nil && !errors.Is(err, format.ErrIncomplete) {
		return nil, err
	}
	if len(subjects) == 0 {
		return nil, q.nothingFound(src, err)
	}
	var explanations []Explanation
	for len(subjects) > 0 {
		var gathered int
		gathered, err = gather(ctx, src, subjects)
		if err != nil && !errors.Is(err, format.ErrIncomplete) {
			return nil, err
		}
		for _, s := range subjects[:gathered] {
			i := slices.IndexFunc(src.Runs, func(run format.Info) bool { return run.ID == s.run })
			if i < 0 {
				return nil, errors.New("the recording changed while it was being read")
			}
			explanations = append(explanations, s.explain(src.Runs[i]))
			s.evidence = nil
		}
		subjects = subjects[gathered:]
	}
	return explanations, err
}

func (q *Question) nothingFound(src *source.Source, incomplete error) error {
	what := "request, task or stop"
	if q.Trace != (TraceID{}) {
		what = fmt.Sprintf("event of trace %x", q.Trace[:])
	} else if q.Safepoint != 0 {
		what = fmt.Sprint("stop with id ", q.Safepoint)
	} else if q.From.text != "" || q.To.text != "" {
		what += " in that window"
	}
	message := "the recording has no " + what
	if n := len(src.Runs); n > 0 {
		message += fmt.Sprintf("; it covers %s to %s, and leaves out what was under a threshold", src.Runs[0].From.Format(time.RFC3339), src.Runs[n-1].To.Format(time.RFC3339))
	}
	if incomplete != nil {
		message += " (" + incomplete.Error() + ")"
	}
	return errors.New(message)
}

func (s *subject) explain(info format.Info) Explanation {
	e := Explanation{Trace: s.trace, Stops: []Stop{}, stop: s.stop != nil}
	if s.stop != nil {
		e.Subject, e.Stops = fmt.Sprintf("stop %d, %q", s.stop.ID, s.stop.Operation), []Stop{*s.stop}
		e.Parts = stopParts(s.stop)
	} else {
		e.Subject, e.task = s.name(), s.trace == TraceID{} && catalog.Is(s.longest.Schema().Name)
		e.Parts, e.Stops = s.split()
	}
	e.Start, e.Length = time.Unix(0, s.start).UTC(), s.length()
	e.Surroundings, e.Caveats = s.surroundings(), s.caveats(info)
	e.Verdict = s.judge(&e)
	return e
}

func (s *subject) name() string {
	kind, name := "event", s.longest.Schema().Name
	if catalog.Is(name) {
		kind, name = "task", s.longest.Worker().Name
	}
	if s.trace != (TraceID{}) {
		kind = "request"
	}
	return fmt.Sprintf("%s %q", kind, name)
}
