package analysis

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/critical"
	"github.com/fermata-go/fermata/internal/analysis/timeline"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/format"
)

// This file explains a recording's subjects from the parts of Go's trace that are around them.

// afterwards is how much of the trace after a request is needed: whoever held a pool shows only on letting go.
const afterwards = int64(500 * time.Millisecond)

// maxTimeline is the size at which what is due is explained, and the older half is forgotten. Tests lower it.
var maxTimeline = 128 << 20

// maxKeptTimeline is the size at which even the start of a request that has yet to be explained is forgotten.
const maxKeptTimeline = 256 << 20

// explain returns the explanations of the run's subjects, and lets go of their evidence.
func (r *runEvidence) explain(ctx context.Context, info format.Info, q *Question) (all []*Explanation) {
	due := slices.DeleteFunc(slices.Clone(r.subjects), func(s *subject) bool { return !s.prepare() })
	traced := map[*subject]*Explanation{}
	var failure error
	for _, stretch := range r.stretches(due) {
		err := r.readStretch(ctx, stretch, info, due, func(p *critical.Process, s *subject) {
			if e := s.explainPath(p, q); traced[s] == nil || e.unexplained() < traced[s].unexplained() {
				traced[s] = e
			}
		})
		failure = cmp.Or(failure, err)
	}
	for _, s := range r.subjects {
		e := traced[s]
		if e == nil && s.typical {
			continue
		}
		if e == nil || e.unexplained() > e.Length*9/10 && !e.isLongTraced() {
			e = s.explainEvents()
		}
		e.Surroundings, e.Caveats = s.surroundings(), s.caveats(info, e.Traced)
		s.lacks = s.whyUntraced(info, failure)
		if failure != nil && !e.Traced {
			e.Caveats = append(e.Caveats, s.lacks.why)
		}
		s.evidence, all = nil, append(all, e)
	}
	return all
}

func (e *Explanation) unexplained() (total time.Duration) {
	for _, r := range e.reasons {
		if r.Kind == Unexplained {
			total += r.Time
		}
	}
	return total
}

// A lack is why a subject has no Go trace, and what to do about it.
type lack struct{ why, next string }

func (s *subject) whyUntraced(info format.Info, failure error) lack {
	switch {
	case info.GoTrace == "" && s.kind == spanSubject:
		return lack{"Go's tracer was off, so waits that nothing declares do not show.", "Leave FERMATA_GO_TRACE and recording.WithGoTrace at their defaults, and explain a later request."}
	case info.GoTrace == "":
		return lack{"The recording has no Go trace, so waits that nothing declares do not show.", "Set the service up with fermata.Start, which records every span and Go's trace."}
	case info.GoTrace != format.GoTraceOn:
		return lack{"The recording has no Go trace: " + info.GoTrace + ".", "Let Fermata run Go's flight recorder; fermata export --format gotrace gives you its data."}
	case failure != nil:
		message := failure.Error()
		return lack{strings.ToUpper(message[:1]) + message[1:] + ".", "Try the latest release of fermata, or fermata export --format gotrace and go tool trace."}
	case s.endGoroutine == 0:
		return lack{"It has no span of its own, so its goroutine in Go's trace is not known.", "Start a span around it."}
	}
	return lack{"The recording no longer has Go's trace of that time.", "Explain a later request like it, or dump sooner."}
}

// prepare settles the subject's bounds and goroutine, and reports whether Go's trace can explain it.
func (s *subject) prepare() bool {
	if s.kind == eventsSubject {
		s.narrowToRoot()
	}
	if s.kind == taskSubject && catalog.TaskRun.Is(s.longest) {
		s.goroutine = timeline.GoID(catalog.TaskRun.Decode(s.longest).Goroutine)
		s.endGoroutine = s.goroutine
	}
	return s.endGoroutine != 0
}

// stretches returns the generations that subjects need, whole and in runs with no gap.
func (r *runEvidence) stretches(subjects []*subject) []Stretch {
	windows, needed := windowsOf(subjects, 0, afterwards), map[uint64]bool{}
	for key, p := range r.pieces {
		if windows.overlap(p.From.UnixNano(), p.To.UnixNano()) {
			needed[key.generation], needed[key.generation-1] = true, true // the one before has the stacks of waits that had begun
		}
	}
	pieces := slices.DeleteFunc(slices.Collect(maps.Values(r.pieces)), func(p format.TracePiece) bool { return !needed[p.Number] })
	return stretchesOf(pieces)
}

// readStretch calls explain for each subject that overlaps a stretch, once enough of that has been read.
func (r *runEvidence) readStretch(ctx context.Context, stretch Stretch, info format.Info, subjects []*subject, explain func(*critical.Process, *subject)) error {
	done := map[*subject]bool{}
	return slideKeeping(ctx, stretch.Reader(), info.Module, func(t *timeline.Timeline, until int64) (needed int64) {
		needed = until
		t.Heartbeat = stretch[0].Heartbeat
		var p *critical.Process
		for _, s := range subjects {
			if done[s] || s.interval().Overlap(t.Interval) == 0 {
				continue
			}
			if min(s.end, t.End) > until {
				needed = min(needed, s.start-afterwards/2) // with the kernel's sample that it began in
				continue
			}
			if p == nil {
				p = critical.NewProcess(t, r.spans, r.usages())
			}
			done[s] = true
			explain(p, s)
		}
		return needed
	})
}

// slide reads a trace in bounded memory. It calls explain now and then, and at the end, with the time up
// to which the requests that ended are due.
func slide(ctx context.Context, in io.Reader, module string, explain func(t *timeline.Timeline, until int64)) error {
	return slideKeeping(ctx, in, module, func(t *timeline.Timeline, until int64) int64 {
		explain(t, until)
		return until
	})
}

// slideKeeping is slide for an explain that returns the earliest time that it has yet to explain.
func slideKeeping(ctx context.Context, in io.Reader, module string, explain func(t *timeline.Timeline, until int64) (needed int64)) error {
	t, err := timeline.Read(ctx, in, module, func(t *timeline.Timeline) {
		if t.Size() >= maxTimeline {
			middle := t.Start + t.Length()/2
			if t.Size() >= maxKeptTimeline {
				explain(t, max(t.End-afterwards, middle))
				t.Forget(middle)
				return
			}
			needed := explain(t, t.End-afterwards)
			t.Forget(min(middle, needed))
		}
	})
	if ctx.Err() == nil && t.End > t.Start {
		explain(t, t.End)
	}
	return err
}

func (r *runEvidence) usages() (usages []critical.Usage) {
	var throttles []event.Record
	for _, record := range r.process {
		start, end := record.UnixNano()
		if catalog.GoRuntime.Is(record) {
			usages = append(usages, critical.Usage{Interval: timeline.Interval{Start: start, End: end}, CPU: catalog.GoRuntime.Decode(record).CPU})
		} else if catalog.Throttle.Is(record) {
			throttles = append(throttles, record)
		}
	}
	slices.SortFunc(usages, func(a, b critical.Usage) int { return cmp.Compare(a.End, b.End) })
	sampled := len(usages)
	for _, record := range throttles {
		start, end := record.UnixNano()
		during, throttled := timeline.Interval{Start: start, End: end}, catalog.Throttle.Decode(record).Throttled
		if sampled == 0 {
			usages = append(usages, critical.Usage{Interval: during, Throttled: throttled})
		}
		first, _ := slices.BinarySearchFunc(usages[:sampled], start, func(u critical.Usage, t int64) int { return cmp.Compare(u.End, t) })
		for i := first; i < sampled && usages[i].Start < end; i++ {
			if share := float64(usages[i].Overlap(during)) / float64(max(during.Length(), 1)); share > 0.05 {
				usages[i].Throttled += time.Duration(share * float64(throttled))
			}
		}
	}
	return usages
}

// explainPath explains a subject from its critical path.
func (s *subject) explainPath(p *critical.Process, q *Question) *Explanation {
	request := critical.Request{Interval: s.interval(), Goroutine: s.goroutine, EndGoroutine: s.endGoroutine}
	if s.evidence != nil {
		request.Declared = s.declaredIntervals()
	}
	// Until a task's first slice, its goroutine was running other tasks.
	for _, interval := range request.Declared {
		if s.kind == taskSubject && interval.Start <= s.start+int64(time.Millisecond/10) && interval.End > request.Start {
			request.Start = min(interval.End, s.end)
		}
	}
	steps := p.Path(&request)
	if q.onPath != nil {
		q.onPath(s, steps)
	}
	var reasons []reason
	var declared []critical.Step
	for _, f := range p.Findings(steps) {
		if f.Kind == critical.Declared {
			declared = f.Steps()
		} else {
			reasons = append(reasons, (wording{Process: p}).reason(f))
		}
	}
	stops := []Stop{}
	if request.Start > s.start || len(declared) > 0 {
		var own []reason
		own, stops = s.splitDeclared(append(declared, critical.Step{Interval: timeline.Interval{Start: s.start, End: request.Start}, Time: float64(request.Start - s.start)}))
		reasons = append(reasons, own...)
	}
	e := s.newExplanation(reasons)
	e.Traced, e.Stops = true, stops
	return e
}

// declaredIntervals returns when the subject was held or queued, and when stops held every worker.
func (s *subject) declaredIntervals() (intervals []timeline.Interval) {
	for _, r := range s.own {
		if start, end := r.UnixNano(); catalog.Pause.Is(r) || catalog.TaskQueue.Is(r) {
			intervals = append(intervals, timeline.Interval{Start: start, End: end})
		}
	}
	for _, stop := range s.stops.items {
		if start := stop.Start.UnixNano(); s.kind != taskSubject {
			intervals = append(intervals, timeline.Interval{Start: start + int64(stop.Length()-stop.pause()), End: start + int64(stop.Length())})
		}
	}
	return intervals
}
