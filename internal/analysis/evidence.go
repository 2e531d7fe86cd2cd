package analysis

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/critical"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/analysis/timeline"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/format"
)

const (
	// maxOwn bounds the events kept of one subject, at about 100 bytes each.
	maxOwn = 200_000
	// maxGathered bounds the bytes of evidence that all subjects have at once.
	maxGathered = 96 << 20
	// maxNearby bounds each other kind of evidence.
	maxNearby = 2000
	// maxTraceBytes bounds the compressed trace that is kept for one reading, and maxSpans the spans that name its waits.
	maxTraceBytes = 128 << 20
	maxSpans      = 500_000
	// minSpan is the shortest span of another request that is worth naming a wait by.
	minSpan = 500 * time.Microsecond
	// generationTime is a little more than Go's tracer makes a generation last.
	generationTime = int64(1200 * time.Millisecond)
	// typicals is how many requests of usual length a slow one is compared with.
	typicals = 3
	// margin is how far from its longest event a request's others are looked for.
	margin = int64(5 * time.Second)
)

// evidence is what a recording holds about a subject and its time. Subjects share what they can.
type evidence struct {
	*runEvidence
	own      []event.Record
	overflow int
	whole    bool            // the recorder kept all of its events
	heldBy   map[int64]*Stop // by id; nil until the stop has been seen
	stops    top[*Stop]
	rivals   top[*rival]
	bytes    int
}

// runEvidence is what the subjects of one recorder share.
type runEvidence struct {
	subjects []*subject
	windows  windows        // around the subjects
	process  []event.Record // go.runtime, cgroup.throttle and events.lost
	changes  []SettingsChange

	pieces     map[pieceKey]format.TracePiece
	spans      map[timeline.GoID][]critical.Span // those in the windows
	spanCount  int
	typicalDue map[string]*subject // by name: a slow request, near which typical ones are still looked for
	typicals   map[string]int
}

// windows are intervals in order that do not touch.
type windows []timeline.Interval

func windowsOf(subjects []*subject, before, after int64) (merged windows) {
	for _, s := range slices.SortedFunc(slices.Values(subjects), func(a, b *subject) int { return cmp.Compare(a.start, b.start) }) {
		if last := len(merged) - 1; last >= 0 && s.start-before <= merged[last].End {
			merged[last].End = max(merged[last].End, s.end+after)
		} else {
			merged = append(merged, timeline.Interval{Start: s.start - before, End: s.end + after})
		}
	}
	return merged
}

func (w windows) overlap(start, end int64) bool {
	i, _ := slices.BinarySearchFunc(w, start, func(i timeline.Interval, t int64) int { return cmp.Compare(i.End, t) })
	return i < len(w) && w[i].Start <= end
}

// A rival is another task, which may have filled the slots.
type rival struct {
	worker, group string
	start, end    int64
	ran           time.Duration
}

// A gatherer is one reading for the evidence of some subjects.
type gatherer struct {
	subjects []*subject // those that it has not put off
	bytes    int
	roles    perType[role]
	texts    texts

	runs       map[string]*runEvidence
	traceBytes int

	// Of the run being read.
	run      string
	shared   *runEvidence // nil if it has no subject
	current  []*subject
	byOwner  map[owner][]*subject
	from, to int64
}

// An owner is what the events of one subject have in common: a trace, or else a worker, or else a start.
type owner struct {
	trace  TraceID
	worker uint64
	start  int64
}

func (s *subject) owner() owner {
	if s.trace != (TraceID{}) {
		return owner{trace: s.trace}
	}
	if id := s.longest.Worker().ID; id != 0 {
		return owner{worker: id}
	}
	return owner{start: s.start}
}

// gather reads src once. Its subjects are then the first of those given, and at least one. The rest did not fit in memory beside them.
func gather(ctx context.Context, src *source.Source, subjects []*subject) (*gatherer, error) {
	g := &gatherer{subjects: subjects, roles: perType[role]{choose: roleOf}, runs: map[string]*runEvidence{}}
	for _, s := range subjects {
		if g.runs[s.run] == nil {
			g.runs[s.run] = &runEvidence{
				pieces: map[pieceKey]format.TracePiece{}, spans: map[timeline.GoID][]critical.Span{}, typicalDue: map[string]*subject{}, typicals: map[string]int{},
			}
		}
		g.runs[s.run].adopt(s)
	}
	for _, run := range g.runs {
		run.windows = windowsOf(run.subjects, generationTime, afterwards)
	}
	finder := newStopFinder(g.addStop)
	finder.onRun = func(info *format.Info) { g.chooseCurrent(info.ID) }
	src.OnGoTrace = g.addPiece
	defer func() { src.OnGoTrace = nil }()
	err := finder.scan(ctx, src, func(r event.Record) bool {
		g.add(r, src.Chunk)
		if g.bytes > maxGathered && len(g.subjects) > 1 {
			g.putOffHalf()
		}
		return finder.add(r)
	})
	return g, err
}

func (r *runEvidence) adopt(s *subject) {
	s.evidence = &evidence{
		runEvidence: r, heldBy: map[int64]*Stop{},
		stops:  top[*Stop]{limit: maxNearby, size: func(s **Stop) time.Duration { return (*s).Length() }},
		rivals: top[*rival]{limit: maxNearby, size: func(r **rival) time.Duration { return (*r).ran }},
	}
	r.subjects = append(r.subjects, s)
	if s.usual > 0 && !s.typical && r.typicalDue[s.name] == nil {
		r.typicalDue[s.name] = s
	}
}

func (g *gatherer) addPiece(p format.TracePiece) {
	run, key := g.runs[p.Recorder], pieceKey{p.Number, p.Offset}
	if run == nil || g.traceBytes > maxTraceBytes || !run.windows.overlap(p.From.UnixNano(), p.To.UnixNano()) {
		return
	}
	if _, known := run.pieces[key]; !known {
		run.pieces[key] = p.Keep()
		g.traceBytes += p.Stored()
	}
}

func (g *gatherer) chooseCurrent(run string) {
	g.shared = g.runs[run]
	g.run, g.current, g.byOwner, g.from, g.to = run, nil, map[owner][]*subject{}, 1<<62, 0
	for _, s := range g.subjects {
		if s.run != run {
			continue
		}
		g.current, g.from, g.to = append(g.current, s), min(g.from, s.start-margin), max(g.to, s.end+margin)
		if s.kind != stopSubject {
			g.byOwner[s.owner()] = append(g.byOwner[s.owner()], s)
		}
	}
}

func (g *gatherer) putOffHalf() {
	half := (len(g.subjects) + 1) / 2
	for _, s := range g.subjects[half:] {
		g.bytes -= s.bytes
		s.evidence = nil
	}
	for _, run := range g.runs {
		run.subjects = slices.DeleteFunc(run.subjects, func(s *subject) bool { return s.evidence == nil })
	}
	g.subjects = g.subjects[:half]
	g.chooseCurrent(g.run)
}

func (g *gatherer) charge(s *subject, bytes int) {
	s.bytes += bytes
	g.bytes += bytes
}

func (g *gatherer) addStop(stop Stop) {
	start := stop.Start.UnixNano()
	charged := false
	for _, s := range g.current {
		_, held := s.heldBy[stop.ID]
		if held {
			s.heldBy[stop.ID] = &stop
		}
		near := s.overlaps(start, start+int64(stop.Length()), 0) && stop.Length() >= s.stops.least
		if near {
			s.stops.offer(&stop)
		}
		if !charged && (held || near) {
			charged = true
			g.charge(s, stop.size())
		}
	}
}

func (g *gatherer) add(r event.Record, chunk *format.Info) {
	start, end := r.UnixNano()
	switch role := g.roles.of(r); {
	case g.shared == nil:
	case role == settingsRole:
		addSettingsChange(&g.shared.changes, g.run, r)
	case role == noRole || role == notableRole || end < g.from || start > g.to:
	case role == keptRole:
		for _, s := range g.byOwner[owner{trace: r.TraceID()}] {
			s.whole = catalog.Kept.Decode(r).Whole
		}
	case role == spanRole || role == openRole:
		if g.shared.windows.overlap(start, end) {
			g.addSpan(r, chunk.GoTrace == format.GoTraceOn)
		}
	case !role.ofAWorker():
		if len(g.shared.process) < maxOwn && g.shared.windows.overlap(start-margin, end+margin) {
			g.shared.process = append(g.shared.process, r.Clone())
		}
	default:
		for _, key := range [...]owner{{trace: r.TraceID()}, {worker: r.Worker().ID}, {start: start}} {
			if key != (owner{}) {
				g.addOwn(g.byOwner[key], r, role)
			}
		}
		if role == taskRole {
			g.addRival(r, start, end)
		}
	}
}

// addSpan takes a span, or something in progress, that is near a subject.
func (g *gatherer) addSpan(r event.Record, traced bool) {
	owners, run := g.byOwner[owner{trace: r.TraceID()}], g.shared
	var f catalog.SpanFields
	if catalog.Span.Is(r) {
		g.addOwn(owners, r, spanRole)
		f = catalog.Span.Decode(r)
	} else {
		open := catalog.InProgress.Decode(r)
		f.Name, f.Goroutine, f.Request = open.Name, open.Goroutine, open.Kind == catalog.OpenRequest
	}
	if !traced || f.Goroutine == 0 || !f.Request && len(owners) == 0 && r.Duration() < minSpan {
		return
	}
	span, id := critical.Span{Name: g.texts.copy(spanLabel(&f)), ID: r.SpanContext().SpanID(), Request: f.Request && !isCall(&f)}, timeline.GoID(f.Goroutine)
	span.Start, span.End = r.UnixNano()
	if len(owners) > 0 || r.Duration() >= minSpan && run.spanCount < maxSpans {
		run.spans[id], run.spanCount = append(run.spans[id], span), run.spanCount+1
	}
	if slow := run.typicalDue[span.Name]; f.Request && f.EndGoroutine != 0 && slow != nil && isTypical(r.Duration(), slow.usual) && slow.overlaps(span.Start, span.End, afterwards/2) {
		run.adopt(&subject{run: g.run, name: span.Name, start: span.Start, end: span.End, goroutine: id, endGoroutine: timeline.GoID(f.EndGoroutine), typical: true})
		run.typicals[span.Name]++
		if run.typicals[span.Name] == typicals {
			delete(run.typicalDue, span.Name)
		}
	}
}

func isTypical(length, usual time.Duration) bool { return length >= usual*2/3 && length <= usual*3/2 }

func (g *gatherer) addOwn(candidates []*subject, r event.Record, role role) {
	start, end := r.UnixNano()
	for _, s := range candidates {
		if !s.overlaps(start, end, margin) || !s.owns(r) {
			continue
		}
		if s.kind == eventsSubject {
			s.start, s.end = min(s.start, start), max(s.end, end)
		}
		if s.kind != spanSubject && r.Duration() > s.longest.Duration() {
			s.longest = r.Clone()
		}
		if len(s.own) >= maxOwn || s.bytes > maxGathered {
			s.overflow++
			continue
		}
		s.own = append(s.own, r.Clone())
		g.charge(s, r.Size())
		if role == pauseRole {
			id := int64(catalog.Pause.Decode(r).SafepointID)
			if s.heldBy[id] == nil {
				s.heldBy[id] = nil
			}
		}
	}
}

func (g *gatherer) addRival(r event.Record, start, end int64) {
	var task *rival
	f := catalog.TaskRun.Decode(r)
	for _, s := range g.current {
		if !s.overlaps(start, end, 0) || f.Run < s.rivals.least || s.owns(r) {
			continue
		}
		if task == nil {
			task = &rival{g.texts.copy(f.Worker), g.texts.copy(f.Group), start, end, f.Run}
		}
		if len(s.rivals.items) < maxNearby {
			g.charge(s, 2*64) // the list grows to twice its limit
		}
		s.rivals.offer(task)
	}
}
