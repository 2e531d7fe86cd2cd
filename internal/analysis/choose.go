package analysis

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/format"
)

// A chooser finds the subjects of a question.
type chooser struct {
	*Question
	src             *source.Source
	run             string
	roles           perType[role]
	requests, tasks top[*subject]
	stops           top[*subject]
	asked           []*subject // one for each run that has the trace or the stop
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
		return c.asked, err
	}
	subjects, tasks := distinct(c.requests.sorted(), q.Top), distinct(c.tasks.sorted(), q.Top)
	for _, s := range c.stops.sorted() {
		if len(subjects)+len(tasks) == 0 || s.stop.Slow() {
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
		if r.TraceID() != c.Trace {
			return
		}
		i := slices.IndexFunc(c.asked, func(s *subject) bool { return s.run == c.run })
		if i < 0 {
			c.asked = append(c.asked, &subject{run: c.run, start: start, end: end, trace: c.Trace, longest: r.Clone()})
			return
		}
		s := c.asked[i]
		s.start, s.end = min(s.start, start), max(s.end, end)
	default:
		list := &c.requests
		if !r.HasSpan() {
			if role := c.roles.of(r); role != taskRole && role != userRole {
				return
			}
			list = &c.tasks
		}
		if end > start && r.Duration() >= list.least && c.Overlaps(c.src, start, end) {
			list.offer(&subject{run: c.run, start: start, end: end, trace: r.TraceID(), longest: r.Clone()})
		}
	}
}

func (c *chooser) addStop(stop Stop) {
	start := stop.Start.UnixNano()
	end := start + int64(stop.Length())
	if c.Safepoint == stop.ID {
		c.asked = append(c.asked, &subject{run: c.run, start: start, end: end, stop: new(stop)})
	} else if c.Safepoint == 0 && stop.Length() >= c.stops.least && c.Overlaps(c.src, start, end) {
		c.stops.offer(&subject{run: c.run, start: start, end: end, stop: new(stop)})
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
