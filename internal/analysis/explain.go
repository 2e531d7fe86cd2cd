package analysis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/builtin"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/format"
	"github.com/fermata-go/fermata/internal/source"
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

// A role is what a type of event means to an explanation.
type role uint8

const (
	noRole role = iota
	userRole
	taskRole
	pauseRole
	queueRole
	blockRole
	runtimeRole
	throttleRole
	lostRole
)

func roleOf(s *event.Schema) role {
	if !builtin.Is(s.Name) {
		return userRole
	}
	return map[string]role{
		builtin.TaskRun.Name: taskRole, builtin.Pause.Name: pauseRole, builtin.TaskQueue.Name: queueRole, builtin.Block.Name: blockRole,
		builtin.GoRuntime.Name: runtimeRole, builtin.Throttle.Name: throttleRole, event.LostName: lostRole,
	}[s.Name]
}

func (r role) ofAWorker() bool { return r >= userRole && r <= blockRole }

// A subject is what the first reading chose, and the second gathers the evidence for.
type subject struct {
	run        string // its recorder's id
	start, end int64
	trace      TraceID
	longest    event.Record // of its events, if it is not a stop
	stop       *Stop
	evidence
}

func (s *subject) length() time.Duration { return time.Duration(s.end - s.start) }

// owns reports whether r is one of the subject's own events.
func (s *subject) owns(r event.Record) bool {
	if s.stop != nil {
		return false
	}
	if s.trace != (TraceID{}) {
		return traceOf(r) == s.trace
	}
	// A worker is reused, so its events are the subject's only within the subject's time.
	start, end := r.UnixNano()
	if id := s.longest.Worker().ID; id != 0 {
		return start >= s.start-int64(time.Microsecond) && end <= s.end+int64(time.Microsecond) && r.Worker().ID == id
	}
	return start == s.start && end == s.end && r.Schema().Name == s.longest.Schema().Name
}

// Explain reads src twice, so it must be kept.
func Explain(ctx context.Context, src *source.Source, q *Question) ([]Explanation, error) {
	subjects, err := choose(ctx, src, q)
	if err != nil && !errors.Is(err, format.ErrIncomplete) {
		return nil, err
	}
	if len(subjects) == 0 {
		return nil, q.nothingFound(src, err)
	}
	err = gather(ctx, src, subjects)
	var explanations []Explanation
	for _, s := range subjects {
		i := slices.IndexFunc(src.Runs, func(run format.Info) bool { return run.ID == s.run })
		if i < 0 {
			return nil, cmp.Or(err, errors.New("the recording changed while it was being read"))
		}
		explanations = append(explanations, s.explain(src.Runs[i]))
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

// A chooser finds the subjects of a question.
type chooser struct {
	*Question
	src             *source.Source
	run             string
	roles           perType[role]
	requests, tasks top[*subject]
	stops           top[*subject]
	asked           *subject
}

func choose(ctx context.Context, src *source.Source, q *Question) ([]*subject, error) {
	length := func(s **subject) time.Duration { return (*s).length() }
	// One request's events may fill many places, so far more are kept than are wanted.
	spare := min(q.Top, math.MaxInt/128) * 64
	c := &chooser{
		Question: q, src: src, roles: perType[role]{choose: roleOf}, stops: top[*subject]{limit: 1, size: length},
		requests: top[*subject]{limit: spare, size: length}, tasks: top[*subject]{limit: spare, size: length},
	}
	finder := newStopFinder(c.addStop)
	finder.onRun = func(info *format.Info) { c.run = info.ID }
	err := finder.scan(ctx, src, func(r event.Record) bool {
		if c.roles.of(r).ofAWorker() {
			c.add(r)
		}
		return q.Trace != (TraceID{}) || finder.add(r)
	})
	if q.Trace != (TraceID{}) || q.Safepoint != 0 {
		return slices.DeleteFunc([]*subject{c.asked}, func(s *subject) bool { return s == nil }), err
	}
	subjects, tasks := distinct(c.requests.sorted(), q.Top), distinct(c.tasks.sorted(), q.Top)
	for _, s := range c.stops.sorted() {
		if len(subjects)+len(tasks) == 0 || s.length() >= noticeable || len(s.stop.Stragglers) > 0 {
			subjects = append(subjects, s)
		}
	}
	subjects = append(subjects, tasks...) // last, since a long task is often meant to be
	return subjects, err
}

func (c *chooser) add(r event.Record) {
	start, end := r.UnixNano()
	switch {
	case c.Safepoint != 0:
	case c.Trace != TraceID{}:
		if traceOf(r) != c.Trace {
			return
		}
		if c.asked == nil {
			c.asked = &subject{run: c.run, start: start, end: end, trace: c.Trace, longest: r}
		}
		if s := c.asked; s.run == c.run {
			s.start, s.end = min(s.start, start), max(s.end, end)
		}
	default:
		list := &c.requests
		if !r.HasSpan() {
			if role := c.roles.of(r); role != taskRole && role != userRole {
				return
			}
			list = &c.tasks
		}
		if end > start && r.Duration() >= list.least && c.Overlaps(c.src, start, end) {
			list.offer(&subject{run: c.run, start: start, end: end, trace: traceOf(r), longest: r})
		}
	}
}

func (c *chooser) addStop(stop Stop) {
	start := stop.Start.UnixNano()
	end := start + int64(stop.Length())
	if c.Safepoint == stop.ID || c.Safepoint == 0 && stop.Length() >= c.stops.least && c.Overlaps(c.src, start, end) {
		c.asked = &subject{run: c.run, start: start, end: end, stop: new(stop)} // of several runs, the last
		c.stops.offer(c.asked)
	}
}

// distinct returns the first n candidates that are no part of an earlier one.
func distinct(candidates []*subject, n int) (chosen []*subject) {
	for _, c := range candidates {
		if len(chosen) < n && !slices.ContainsFunc(chosen, func(s *subject) bool { return s.run == c.run && s.owns(c.longest) }) {
			chosen = append(chosen, c)
		}
	}
	return chosen
}

func (s *subject) explain(info format.Info) Explanation {
	e := Explanation{Trace: s.trace, Stops: []Stop{}, stop: s.stop != nil}
	if s.stop != nil {
		e.Subject, e.Stops = fmt.Sprintf("stop %d, %q", s.stop.ID, s.stop.Operation), []Stop{*s.stop}
		e.Parts = stopParts(s.stop)
	} else {
		e.Subject, e.task = s.name(), s.trace == TraceID{} && builtin.Is(s.longest.Schema().Name)
		e.Parts, e.Stops = s.split()
	}
	e.Start, e.Length = time.Unix(0, s.start).UTC(), s.length()
	e.Surroundings, e.Caveats = s.surroundings(), s.caveats(info)
	e.Verdict = s.judge(&e)
	return e
}

func (s *subject) name() string {
	kind, name := "event", s.longest.Schema().Name
	if builtin.Is(name) {
		kind, name = "task", s.longest.Worker().Name
	}
	if s.trace != (TraceID{}) {
		kind = "request"
	}
	return fmt.Sprintf("%s %q", kind, name)
}
