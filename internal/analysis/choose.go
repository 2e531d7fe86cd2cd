package analysis

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/analysis/timeline"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/format"
)

const (
	// maxSubjects bounds the slow requests that are explained, and maxOfName those of one name.
	maxSubjects = 500
	maxOfName   = 1000
	// maxOthers is how many requests are explained that have no span, unless more incidents are asked for.
	maxOthers = 64
	// maxNotable bounds what is remembered of the service's own judgments.
	maxNotable = 1 << 17
)

func lengthOf(s **subject) time.Duration { return (*s).length() }

// A family is the requests of one name in one process.
type family struct {
	lengths Spread
	learned time.Duration // the least usual that the service gave for it
	longest top[*subject]
}

// families holds the longest requests of each name, and how long the name usually takes.
type families map[string]*family

func (f families) of(run, name string) *family {
	return entry(f, run+"\x00"+name, maxRequestNames, func(string) *family { return &family{longest: top[*subject]{limit: maxOfName, size: lengthOf}} })
}

// usual returns the family's median, or what the service had learned if that is less: an incident may fill a recording.
func (f *family) usual() time.Duration {
	if f.lengths.Count < minSamples {
		return f.learned
	}
	f.lengths.finish()
	return min(f.lengths.P50, cmp.Or(f.learned, math.MaxInt64))
}

// take empties the families' lists. It returns their requests, and those to explain: the slow ones,
// a few of each name that always takes long, and the worst of the rest if none is slow.
func (f families) take(isNotable func(*subject) bool) (all, chosen []*subject) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		usual := f[name].usual()
		var routine *subject // the last that was chosen, which stands for the rest
		for i, s := range f[name].longest.sorted() {
			s.usual, s.notable, all = usual, isNotable(s), append(all, s)
			switch {
			case s.isSlow():
				chosen = append(chosen, s)
			case s.length() >= longRequest && i < minSamples:
				chosen, routine = append(chosen, s), s
			case s.length() >= longRequest && routine != nil:
				routine.unseen++
			}
		}
		f[name].longest = top[*subject]{limit: maxOfName, size: lengthOf}
	}
	byExcess := func(a, b *subject) int { return cmp.Compare(b.excess(), a.excess()) }
	if rest := slices.DeleteFunc(slices.Clone(all), func(s *subject) bool { return s.length() >= longRequest }); len(rest) > 0 && !slices.ContainsFunc(chosen, isServedSlowly) {
		if worst := slices.MinFunc(rest, byExcess); !slices.Contains(chosen, worst) {
			chosen = append(chosen, worst)
		}
	}
	if len(chosen) <= maxSubjects {
		return all, chosen
	}
	// The worst are all explained, and the rest at even steps, so that a storm hides no other cause.
	slices.SortStableFunc(chosen, byExcess)
	worst, rest := chosen[:maxSubjects/2:maxSubjects/2], chosen[maxSubjects/2:]
	for part := range slices.Chunk(rest, (len(rest)-1)/(maxSubjects/2)+1) {
		for _, s := range part[1:] {
			part[0].unseen += 1 + s.unseen
		}
		worst = append(worst, part[0])
	}
	return all, worst
}

func isServedSlowly(s *subject) bool { return s.served && s.isSlow() }

// A chooser finds the subjects of a question.
type chooser struct {
	*Question
	src   *source.Source
	roles perType[role]
	texts texts

	run, service string // of the events being read

	families families
	ended    map[trace.SpanID]bool // the long requests that have
	notable  map[trace.SpanID]bool
	open     map[trace.SpanID]*subject // requests that were in progress at a dump
	hasSpans map[string]bool           // by run

	requests, tasks, stops top[*subject] // that have no span
	asked                  []*subject    // the trace's requests, or the stop
	askedEvents            []*subject    // one for each run that has events of the trace
}

func choose(ctx context.Context, src *source.Source, q *Question) ([]*subject, error) {
	// One request's events may fill many places, so far more are kept than are wanted.
	wanted := min(max(q.Top, maxOthers), math.MaxInt/128)
	c := &chooser{
		Question: q, src: src, roles: perType[role]{choose: roleOf}, stops: top[*subject]{limit: 1, size: lengthOf},
		requests: top[*subject]{limit: wanted * 64, size: lengthOf}, tasks: top[*subject]{limit: wanted * 64, size: lengthOf},
		families: families{}, notable: map[trace.SpanID]bool{}, open: map[trace.SpanID]*subject{}, hasSpans: map[string]bool{}, ended: map[trace.SpanID]bool{},
	}
	finder := newStopFinder(c.addStop)
	finder.onRun = func(info *format.Info) { c.run, c.service = info.ID, serviceOf(info) }
	err := finder.scan(ctx, src, func(r event.Record) bool {
		if q.Safepoint == 0 {
			c.add(r)
		}
		return q.Trace != (TraceID{}) || finder.add(r)
	})
	if q.isOfOne() {
		return c.askedSubjects(), err
	}
	subjects := c.spanSubjects()
	withoutSpans := slices.DeleteFunc(c.requests.sorted(), func(s *subject) bool { return c.hasSpans[s.run] })
	subjects = append(subjects, distinct(withoutSpans, wanted)...)
	tasks := distinct(c.tasks.sorted(), q.Top)
	for _, s := range c.stops.sorted() {
		if len(subjects)+len(tasks) == 0 || s.stop.Slow() {
			subjects = append(subjects, s)
		}
	}
	return append(subjects, tasks...), err
}

func (c *chooser) askedSubjects() []*subject {
	for _, s := range c.open {
		c.asked = append(c.asked, s)
	}
	for _, s := range c.asked {
		if s.kind == spanSubject {
			s.usual, s.notable = c.families.of(s.run, s.name).usual(), c.notable[s.id]
		}
	}
	for _, s := range c.askedEvents {
		if !slices.ContainsFunc(c.asked, func(request *subject) bool { return request.run == s.run }) {
			c.asked = append(c.asked, s)
		}
	}
	return c.asked
}

// spanSubjects returns the slow requests, and those at the other ends of their calls.
func (c *chooser) spanSubjects() []*subject {
	for _, s := range c.open {
		if s.length() >= longRequest && c.Overlaps(c.src, s.start, s.end) {
			c.families.of(s.run, s.name).longest.offer(s)
		}
	}
	all, chosen := c.families.take(func(s *subject) bool { return c.notable[s.id] })
	traces, isChosen := map[TraceID]bool{}, map[*subject]bool{}
	for _, s := range chosen {
		traces[s.trace], isChosen[s] = true, true
	}
	for _, s := range all {
		if traces[s.trace] && !isChosen[s] && s.parent.IsValid() && len(chosen) < 2*maxSubjects {
			s.companion, chosen = true, append(chosen, s)
		}
	}
	return chosen
}

func (c *chooser) newSubject(kind subjectKind, r event.Record) *subject {
	s := &subject{kind: kind, run: c.run, service: c.service, trace: r.TraceID()}
	s.start, s.end = r.UnixNano()
	if kind == spanSubject {
		s.id = r.SpanContext().SpanID()
	} else {
		s.longest = r.Clone()
	}
	return s
}

func (c *chooser) add(r event.Record) {
	switch role := c.roles.of(r); {
	case role == spanRole:
		c.addSpan(r)
	case role == notableRole:
		f := catalog.Notable.Decode(r)
		if family := c.families.of(c.run, f.Name); f.Usual > 0 {
			family.learned = min(f.Usual, cmp.Or(family.learned, math.MaxInt64))
		}
		// Until a name has a usual, the service goes by a guess.
		if slow := f.Reason == catalog.ReasonSlow && f.Usual > 0; (slow || f.Reason == catalog.ReasonPaused) && len(c.notable) < maxNotable {
			c.notable[r.SpanContext().SpanID()] = true
		}
		if f.Reason == catalog.ReasonOverdue { // a stream has nothing else of a request that never ended
			c.addOpen(r, catalog.InProgressFields{Kind: catalog.OpenRequest, Name: f.Name, Goroutine: f.Goroutine})
		}
	case role == openRole:
		c.addOpen(r, catalog.InProgress.Decode(r))
	case role.ofAWorker():
		c.addEvent(r, role)
	}
}

func (c *chooser) addSpan(r event.Record) {
	f := catalog.Span.Decode(r)
	asked := c.Trace != (TraceID{}) && c.Trace == r.TraceID()
	if !f.Request {
		if asked {
			c.addEvent(r, spanRole)
		}
		return
	}
	c.hasSpans[c.run] = true
	if len(c.open) > 0 {
		delete(c.open, r.SpanContext().SpanID())
	}
	name := f.RequestName()
	family := c.families.of(c.run, name)
	if r.End().After(c.src.Chunk.Evicted[event.Span.String()]) { // before that there are only the notable
		family.lengths.add(r.Duration())
	}
	start, end := r.UnixNano()
	if !asked && (c.isOfOne() || r.Duration() < family.longest.least || !c.Overlaps(c.src, start, end)) {
		return
	}
	s := c.newSubject(spanSubject, r)
	s.name, s.parent = c.texts.copy(name), f.ParentID()
	s.goroutine, s.endGoroutine = timeline.GoID(f.Goroutine), timeline.GoID(cmp.Or(f.EndGoroutine, f.Goroutine))
	s.failed = f.Status == catalog.StatusError
	s.served = f.Kind == trace.SpanKindServer.String() || f.Kind == trace.SpanKindConsumer.String()
	if !asked {
		family.longest.offer(s)
	} else if len(c.asked) < maxSubjects {
		c.asked = append(c.asked, s)
	}
	if (asked || s.length() >= longRequest) && len(c.ended) < maxNotable {
		c.ended[s.id] = true
	}
}

func (c *chooser) addOpen(r event.Record, f catalog.InProgressFields) {
	if f.Kind != catalog.OpenRequest || c.isOfOne() && c.Trace != r.TraceID() || c.ended[r.SpanContext().SpanID()] || len(c.open) >= maxNotable {
		return
	}
	s := c.newSubject(spanSubject, r)
	s.name, s.open, s.goroutine, s.endGoroutine = c.texts.copy(f.Name), true, timeline.GoID(f.Goroutine), timeline.GoID(f.Goroutine)
	s.parent = (&catalog.SpanFields{Parent: f.Parent}).ParentID()
	if earlier := c.open[s.id]; earlier == nil || earlier.end < s.end {
		c.open[s.id] = s
	}
}

func (c *chooser) addEvent(r event.Record, role role) {
	start, end := r.UnixNano()
	if c.isOfOne() {
		if r.TraceID() != c.Trace {
			return
		}
		i := slices.IndexFunc(c.askedEvents, func(s *subject) bool { return s.run == c.run })
		if i < 0 {
			c.askedEvents = append(c.askedEvents, c.newSubject(eventsSubject, r))
			return
		}
		s := c.askedEvents[i]
		s.start, s.end = min(s.start, start), max(s.end, end)
		return
	}
	list, kind := &c.requests, eventsSubject
	if !r.HasSpan() {
		if role != taskRole && role != userRole {
			return
		}
		list, kind = &c.tasks, taskSubject
	}
	if end > start && r.Duration() >= list.least && c.Overlaps(c.src, start, end) {
		list.offer(c.newSubject(kind, r))
	}
}

func (c *chooser) addStop(stop Stop) {
	start := stop.Start.UnixNano()
	end := start + int64(stop.Length())
	asked := c.Safepoint == stop.ID
	if !asked && (c.Safepoint != 0 || stop.Length() < c.stops.least || !c.Overlaps(c.src, start, end)) {
		return
	}
	s := &subject{kind: stopSubject, run: c.run, service: c.service, start: start, end: end, stop: new(stop)}
	if asked {
		c.asked = append(c.asked, s)
	} else {
		c.stops.offer(s)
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
