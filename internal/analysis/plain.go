package analysis

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/critical"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/analysis/timeline"
	"github.com/fermata-go/fermata/internal/event/format"
)

// This file explains a plain Go trace, of a program that knows nothing of Fermata. Its requests are its
// tasks, and the calls of its HTTP and gRPC handlers that have none, as those do that a sampler dropped.
// With neither, they are its waits.

type plainTrace struct {
	*Question
	name     string
	src      source.Source // only for the time that the question's window counts from
	families families
	from, to int64 // the subjects that ended in between are due
	requests bool  // the trace has had one
	all      []*Explanation
	handlers map[*timeline.Stack]handler
}

func explainGoTrace(ctx context.Context, in source.GoTrace, q *Question) ([]*Explanation, error) {
	if q.isOfOne() {
		return nil, nil
	}
	p := &plainTrace{Question: q, name: in.Name, families: families{}, handlers: map[*timeline.Stack]handler{}}
	err := slide(ctx, in.Content, "", p.explainDue)
	switch {
	case err == nil || ctx.Err() != nil:
		return p.all, ctx.Err()
	case p.src.Runs == nil: // none of it is whole
		return nil, fmt.Errorf("%s: %w", in.Name, err)
	}
	return p.all, fmt.Errorf("%s: %w: %w", in.Name, format.ErrIncomplete, err)
}

func (p *plainTrace) explainDue(t *timeline.Timeline, until int64) {
	t.Classify()
	if p.src.Runs == nil {
		p.src.Runs = []format.Info{{From: time.Unix(0, t.Start)}}
	}
	p.from, p.to = p.to, until
	p.findTasks(t)
	p.findHandlers(t)
	if !p.requests {
		p.findWaits(t)
	}
	all, chosen := p.families.take(func(s *subject) bool { return s.kind == waitSubject })
	chosen = append(chosen, typicalOf(all, chosen)...)
	process := critical.NewProcess(t, spansIn(t, windowsOf(chosen, 0, 0)), nil)
	for _, s := range chosen {
		s.lacks = lack{"The trace does not have all of it.", "Take a longer trace."}
		p.all = append(p.all, s.explainPath(process, p.Question))
	}
}

// spansIn returns the tasks and regions that overlap the windows, by goroutine.
func spansIn(t *timeline.Timeline, needed windows) map[timeline.GoID][]critical.Span {
	counts, spans := map[timeline.GoID]int{}, map[timeline.GoID][]critical.Span{}
	for _, task := range t.Tasks {
		if needed.overlap(task.Start, task.End) {
			counts[task.Goroutine]++
		}
	}
	for id, n := range counts { // there may be millions, which append would copy many times
		spans[id] = make([]critical.Span, 0, n)
	}
	for _, task := range t.Tasks {
		if needed.overlap(task.Start, task.End) {
			spans[task.Goroutine] = append(spans[task.Goroutine], critical.Span{Interval: task.Interval, Name: t.Names[task.Name], Request: task.ID != 0 && task.ID == task.Root})
		}
	}
	return spans
}

// typicalOf returns a few requests of usual length, for each name among the chosen.
func typicalOf(all, chosen []*subject) (typical []*subject) {
	wanted := map[string]int{}
	for _, s := range chosen {
		wanted[s.name] = typicals
	}
	for _, s := range slices.Backward(all) {
		if wanted[s.name] > 0 && isTypical(s.length(), s.usual) && !slices.Contains(chosen, s) {
			wanted[s.name]--
			s.typical, typical = true, append(typical, s)
		}
	}
	return typical
}

func (p *plainTrace) offer(kind subjectKind, name string, during timeline.Interval, first, last timeline.GoID) {
	if during.End <= p.from || during.End > p.to {
		return
	}
	p.requests = p.requests || kind == spanSubject
	family := p.families.of(p.name, name)
	if kind == spanSubject {
		family.lengths.add(time.Duration(during.Length()))
	}
	if time.Duration(during.Length()) >= family.longest.least && p.Overlaps(&p.src, during.Start, during.End) {
		family.longest.offer(&subject{kind: kind, run: p.name, name: name, start: during.Start, end: during.End, goroutine: first, endGoroutine: last, served: true})
	}
}

func (p *plainTrace) findTasks(t *timeline.Timeline) {
	for _, task := range t.Tasks {
		if task.ID != 0 && task.ID == task.Root {
			p.offer(spanSubject, t.Names[task.Name], task.Interval, task.Goroutine, task.EndGoroutine)
		}
	}
}

// findWaits finds the waits that held someone up. A worker that waits for its next job is held up by nobody.
func (p *plainTrace) findWaits(t *timeline.Timeline) {
	for _, g := range t.Goroutines {
		for i := 1; i+1 < len(g.Segments); i++ {
			s, during := &g.Segments[i], timeline.Interval{Start: g.Segments[i].Start, End: g.Segments[i+1].Start}
			if during.Length() < int64(time.Millisecond) || s.State != timeline.Waiting && s.State != timeline.Runnable {
				continue
			}
			at := t.Stack(s.Stack)
			if at.Function() == "" || strings.HasPrefix(at.Function(), "runtime.") {
				continue
			}
			primitive := t.PrimitiveOf(s)
			heldUp := primitive.IsLock() || primitive.IsPool() || primitive == timeline.WaitGroup || primitive == timeline.Send || hadAsked(t, g, i)
			if s.State == timeline.Waiting && s.Other != 0 && heldUp || s.State == timeline.Runnable && during.Length() >= int64(slowFloor) {
				p.offer(waitSubject, timeline.Describe(at.Frames[at.Named[0]]), during, g.ID, g.ID)
			}
		}
	}
}

// hadAsked reports whether the goroutine that ended a wait had been started or woken by the waiter, to do something for it.
func hadAsked(t *timeline.Timeline, g *timeline.Goroutine, index int) bool {
	wait := &g.Segments[index]
	waker := t.Goroutines[wait.Other]
	if waker == nil || t.Stack(wait.Stack).IsIdle() && waker.Creator != g.ID {
		return false
	}
	return waker.Creator == g.ID || g.Segments[index-1].Other == waker.ID
}
