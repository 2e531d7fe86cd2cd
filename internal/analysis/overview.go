package analysis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/text"
)

// What an overview keeps one by one. The rest is in its counts and distributions.
const (
	keptSlowStops  = 50_000
	keptPlainStops = 5_000
	keptPerRole    = 20_000
	keptSpans      = 10_000 // of requests, and as many of the spans under them
	keptOpen       = 1_000
	keptFindings   = 5
	keptChanges    = 10
)

// An Overview is all that the report shows.
type Overview struct {
	Summary
	Findings      []Finding
	Operations    []OperationSummary
	Distributions map[string]*Distribution // by operation
	Stops         []Stop
	Activity      []event.Record // the longest events of workers, and the user's
	Process       []event.Record // the samples with most GC, and throttling
	Requests      Requests
	Spans         []event.Record // the longest, the slowest request of each name, and the oldest of what is in progress
	Samples       Samples
	Notes         []string // what was left out
}

// A Finding is something that a reader should know first.
type Finding struct {
	Verdict
	Title  string
	Start  time.Time
	Length time.Duration
	StopID int64 // of the stop that it is about, or 0
	Trace  TraceID
}

// BucketsPerDecade is the resolution of a Distribution.
const BucketsPerDecade = 4

// A Distribution counts an operation's stops by length. Bucket i begins at
// 10^(i/BucketsPerDecade) nanoseconds.
type Distribution struct {
	TimeToSafepoint, Pause [12 * BucketsPerDecade]int64
}

func bucket(d time.Duration) int {
	return min(int(BucketsPerDecade*math.Log10(float64(max(d, 1)))), len(Distribution{}.Pause)-1)
}

// A tally is the stops that are slow for one reason.
type tally struct {
	worst Stop
	count int
}

type overviewer struct {
	Overview
	summary                       *summarizer
	pauses                        *pauseCounter
	slow, plain                   top[Stop]
	reasons                       map[string]*tally
	roles                         perType[role]
	byRole                        [lostRole]top[event.Record]
	seenStops                     [2]int // plain, and slow
	seenByRole                    [lostRole]int
	requests                      *requestCounter
	longestRequests, longestSpans top[event.Record]
}

func (o *overviewer) addStop(s Stop) {
	o.pauses.add(s)
	d := entry(o.Distributions, s.Operation, maxOperations, func(string) *Distribution { return new(Distribution) })
	d.TimeToSafepoint[bucket(s.TimeToSafepoint)]++
	d.Pause[bucket(s.pause())]++
	if !s.Slow() {
		o.seenStops[0]++
		o.plain.offer(s)
		return
	}
	o.seenStops[1]++
	o.slow.offer(s)
	reason := s.Operation + "\x00" + string(s.Judge().Cause)
	if late := s.culprit(); late != nil {
		reason += "\x00" + late.Worker
	}
	t := entry(o.reasons, reason, maxOperations, func(string) *tally { return &tally{worst: s} })
	t.count++
	if s.Length() > t.worst.Length() {
		t.worst = s
	}
}

// weight is what makes an event worth keeping.
func weight(r *event.Record) time.Duration {
	if catalog.GoRuntime.Is(*r) {
		f := catalog.GoRuntime.Decode(*r)
		return f.GCCpu + f.SchedLatencyMax
	}
	return r.Duration()
}

func (o *overviewer) addEvent(r event.Record) {
	o.summary.add(r)
	o.requests.survey(r)
	if catalog.Span.Is(r) {
		o.addSpan(r)
		return
	}
	if role := o.roles.of(r); role != noRole && role < lostRole {
		o.seenByRole[role]++
		if role == runtimeRole || r.Duration() >= o.byRole[role].least {
			o.byRole[role].offer(r.Clone())
		}
	}
}

func (o *overviewer) addSpan(r event.Record) {
	longest := &o.longestSpans
	if catalog.Span.Decode(r).Request {
		longest = &o.longestRequests
	}
	if r.Duration() >= longest.least {
		longest.offer(r.Clone())
	}
}

// collectSpans gathers what the timeline shows of requests.
func (o *overviewer) collectSpans(src *source.Source) {
	o.Spans = slices.Concat(o.longestRequests.sorted(), o.longestSpans.sorted())
	if int64(len(o.Spans)) < o.requests.spans {
		o.Notes = append(o.Notes, fmt.Sprintf("The timeline, and its search, have the longest %d of %d spans; fermata print --trace shows all of a request.", len(o.Spans), o.requests.spans))
	}
	shown := map[spanKey]bool{}
	for _, r := range o.Spans {
		shown[spanKeyOf(r)] = true
	}
	for _, row := range o.Requests.Names {
		if !shown[spanKeyOf(row.slowest)] {
			o.Spans = append(o.Spans, row.slowest)
		}
	}
	open := o.summary.open.Records(src)
	o.Spans = append(o.Spans, open[:min(len(open), keptOpen)]...)
	o.InProgress.Limit(keptOpen)
}

// Survey reads src several times, so it must be kept.
func Survey(ctx context.Context, src *source.Source) (Overview, error) {
	o := &overviewer{
		summary: newSummarizer(src), pauses: newPauseCounter(1), reasons: map[string]*tally{}, roles: perType[role]{choose: roleOf},
		slow: top[Stop]{limit: keptSlowStops, size: (*Stop).Length}, plain: top[Stop]{limit: keptPlainStops, size: (*Stop).Length},
	}
	o.requests = newRequestCounter(src, new(Filter))
	o.longestRequests = top[event.Record]{limit: keptSpans, size: weight}
	o.longestSpans = o.longestRequests
	o.Distributions = map[string]*Distribution{}
	for role := range o.byRole {
		o.byRole[role] = top[event.Record]{limit: keptPerRole, size: weight}
	}
	finder, samples := newStopFinder(o.addStop), newSampler(src, new(SampleFilter))
	err := finder.scan(ctx, src, func(r event.Record) bool {
		o.addEvent(r)
		return finder.add(r) && samples.add(r)
	})
	if err != nil && !errors.Is(err, format.ErrIncomplete) {
		return Overview{}, err
	}
	o.Summary, o.Samples, o.Operations = o.summary.finish(), samples.finish(), o.pauses.finish().Operations
	o.collect(err)
	o.Requests, _ = o.requests.count(ctx, o.Summary) // it has failed as the first reading did, or not at all
	o.collectSpans(src)
	o.findInStops()
	explanations, _ := Explain(ctx, src, &Question{Top: 3}) // it has failed as the first reading did, or found nothing
	o.findInExplanations(explanations)
	return o.Overview, cmp.Or(ctx.Err(), err)
}

// collect gathers what was kept, and says what was not.
func (o *overviewer) collect(incomplete error) {
	note := func(format string, args ...any) { o.Notes = append(o.Notes, fmt.Sprintf(format, args...)) }
	if incomplete != nil {
		note("This shows only what is whole: %v.", incomplete)
	}
	if o.Lost > 0 {
		note("%d events were lost while recording.", o.Lost)
	}
	for _, c := range o.Changes[:min(len(o.Changes), keptChanges)] {
		note("At %s the settings changed from %q to %q.", text.Time(c.Time), c.Previous, c.Settings)
	}
	if len(o.Changes) > keptChanges {
		note("They changed more often; fermata summary says when.")
	}
	for _, run := range o.Runs {
		for _, class := range slices.Sorted(maps.Keys(run.Evicted)) {
			note("The ring no longer had all %s events from before %s.", class, text.Time(run.Evicted[class]))
		}
	}
	slow, plain := o.slow.sorted(), o.plain.sorted()
	if len(slow) < o.seenStops[1] {
		note("The longest %d of %d slow stops are shown whole; the rest are summarized in the distributions.", len(slow), o.seenStops[1])
	}
	if len(plain) < o.seenStops[0] {
		note("The longest %d of %d ordinary stops are listed; the rest are summarized in the distributions.", len(plain), o.seenStops[0])
	}
	if len(plain) < o.seenStops[0] && len(slow) == o.seenStops[1] {
		note("Every slow stop is shown whole.")
	}
	o.Stops = slices.Concat(slow, plain)
	var kept, seen int
	for r := range o.byRole {
		if records := o.byRole[r].sorted(); role(r).ofAWorker() {
			o.Activity, kept, seen = append(o.Activity, records...), kept+len(records), seen+o.seenByRole[r]
		} else {
			o.Process = append(o.Process, records...)
		}
	}
	if kept < seen {
		note("The timeline, and its search, have the longest %d of %d events and waits; all are summarized in the tables.", kept, seen)
	}
}

func (o *overviewer) findInStops() {
	tallies := slices.SortedFunc(maps.Values(o.reasons), func(a, b *tally) int {
		return cmp.Or(cmp.Compare(b.worst.Length(), a.worst.Length()), cmp.Compare(a.worst.ID, b.worst.ID))
	})
	for _, t := range tallies[:min(len(tallies), keptFindings)] {
		s := &t.worst
		if s.Error == "" && s.Length() < tallies[0].worst.Length()/10 { // it would only bury the worst
			continue
		}
		f := Finding{Verdict: s.Judge(), Start: s.Start, Length: s.Length(), StopID: s.ID}
		f.Title = fmt.Sprintf("%q took %s", s.Operation, text.Duration(s.Length()))
		if s.Error != "" {
			f.Title = fmt.Sprintf("%q failed after %s", s.Operation, text.Duration(s.Length()))
			if f.Cause == NothingWrong {
				f.Verdict = Verdict{Cause: Unknown, Text: s.Error}
			}
		}
		if t.count > 1 {
			f.Title += fmt.Sprintf(", the worst of %d like it", t.count)
		}
		o.Findings = append(o.Findings, f)
	}
}

func (o *overviewer) findInExplanations(explanations []Explanation) {
	for _, e := range explanations {
		// A long task that nothing delayed is only doing its job.
		untroubled := e.Verdict.Cause == NothingWrong || e.subject.kind == taskSubject && (e.Verdict.Cause == Unknown || e.Verdict.Cause == Computing)
		told := slices.ContainsFunc(o.Findings, func(f Finding) bool { return f.Verdict == e.Verdict })
		if e.subject.kind != stopSubject && !untroubled && !told {
			title := fmt.Sprintf("The %s took %s", e.Subject, text.Duration(e.Length))
			if i := e.Incident; i != nil && i.Requests > 1 {
				title += fmt.Sprintf(", one of %d that lost %s in all", i.Requests, text.Duration(i.Cost))
			}
			o.Findings = append(o.Findings, Finding{e.Verdict, title, e.Start, e.Length, 0, e.Trace})
		}
	}
}
