package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/critical"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
)

// A Part is some of a subject's time.
type Part struct {
	Kind PartKind      `json:"kind"`
	What string        `json:"what,omitempty"`
	Time time.Duration `json:"time_ns"`

	phase phase
	stop  *Stop // the longest of those that it is made of
	calls int   // how many spans it is made of, if those are calls of another service
	span  [8]byte
}

// A PartKind is what a subject was doing.
type PartKind string

// The kinds.
const (
	Unexplained PartKind = "unexplained"
	Running     PartKind = "running"
	InEvent     PartKind = "event"
	Blocked     PartKind = "blocked"
	Queued      PartKind = "queued"
	Paused      PartKind = "paused"
	InSpan      PartKind = "span"
	Others      PartKind = "others"

	// Only Go's trace shows these.
	Waiting     PartKind = "waiting" // for another goroutine
	Calling     PartKind = "call"
	Sleeping    PartKind = "sleep"
	InSystem    PartKind = "system_call"
	Runnable    PartKind = "runnable"
	InCollector PartKind = "gc"
	Halted      PartKind = "halted" // with all the rest of the process
)

// precedence says which kind gets time that several cover: the later.
var precedence = []PartKind{Unexplained, Running, InEvent, Blocked, Queued, Paused}

// A phase is the part of a stop that a pause falls in.
type phase uint8

const (
	unknownPhase phase = iota
	arriving
	operating
	releasing
)

func pausedPart(s *Stop, in phase) Part {
	what := fmt.Sprintf("%q", s.Operation)
	switch late := s.culprit(); {
	case in == arriving && late != nil:
		what += ", waiting for " + late.String()
	case in == arriving:
		what += ", waiting for workers to arrive"
	case in == operating:
		what += ", running its function"
	default:
		what += ", waking its workers"
	}
	if s.Caller != "" && in != releasing {
		what += "; requested from " + s.Caller
	}
	return Part{Kind: Paused, What: what, phase: in, stop: s}
}

// inTask is all that a task's time says without Go's trace.
const inTask = "in a task, computing or in a wait that it did not declare"

// A claim is an interval that a part may get.
type claim struct {
	start, end int64
	rank       int
	part       *Part
}

type splitter struct {
	*subject
	start, end int64   // of what is being divided
	weight     float64 // the share of that time that is the subject's: less than all in one of a pool's holders
	parts      map[[2]string]*Part
	claims     []claim
	held       map[int64]Stop
}

func (s *splitter) part(p Part) *Part {
	key := [2]string{string(p.Kind), p.What}
	if known := s.parts[key]; known == nil {
		s.parts[key] = &p
	} else if p.stop != nil && p.stop.Length() > known.stop.Length() {
		known.stop = p.stop
	}
	return s.parts[key]
}

func (s *splitter) claim(start, end int64, p Part) {
	start, end = max(start, s.start), min(end, s.end)
	if start < end {
		rank := 2 * slices.Index(precedence, p.Kind)
		if p.Kind == InSpan {
			rank = 2 * slices.Index(precedence, InEvent)
		}
		if p.phase == arriving || p.phase == operating {
			rank++
		}
		if p.stop != nil {
			s.held[p.stop.ID] = *p.stop
		}
		s.claims = append(s.claims, claim{start, end, rank, s.part(p)})
	}
}

// claimHolds gives a stop the parts of a wait during which it held workers.
func (s *splitter) claimHolds(start, end int64, stop *Stop) {
	within := func(offset, length time.Duration, in phase) {
		from := stop.Start.UnixNano() + int64(offset)
		if from, to := max(from, start), min(from+int64(length), end); from < to {
			s.claim(from, to, pausedPart(stop, in))
		}
	}
	for _, attempt := range stop.Attempts {
		within(attempt.Offset, attempt.Length, arriving)
	}
	within(stop.TimeToSafepoint, stop.AtSafepoint, operating)
}

func (s *splitter) add(r event.Record) {
	start, end := r.UnixNano()
	switch roleOf(r.Schema()) {
	case userRole:
		// An event that spans the whole subject is the question, and no answer.
		if r.Duration() < s.length()-s.length()/100 {
			s.claim(start, end, Part{Kind: InEvent, What: r.Schema().Name})
		}
	case spanRole:
		f := catalog.Span.Decode(r)
		p := Part{Kind: InSpan, What: spanLabel(&f)}
		s.claim(start, end, p)
		if isCall(&f) {
			s.part(p).calls++
			s.part(p).span = r.SpanContext().SpanID()
		}
	case taskRole:
		s.claim(start, end, Part{Kind: Running, What: inTask})
	case blockRole:
		s.claim(start, end, Part{Kind: Blocked, What: fmt.Sprintf("on %q", catalog.Block.Decode(r).On)})
	case queueRole:
		s.claim(start, end, Part{Kind: Queued, What: fmt.Sprintf("for a run slot, in group %q", catalog.TaskQueue.Decode(r).Group)})
		for _, stop := range s.stops.items { // the slots were not busy then, but paused
			s.claimHolds(start, end, stop)
		}
	case pauseRole:
		pause := catalog.Pause.Decode(r)
		stop := s.heldBy[int64(pause.SafepointID)]
		if stop == nil {
			s.claim(start, end, Part{Kind: Paused, What: fmt.Sprintf("%q", pause.Operation)})
			return
		}
		s.claim(start, end, pausedPart(stop, releasing)) // what the holds leave of it
		s.claimHolds(start, end, stop)
	}
}

// sweep gives each instant to the claim of highest rank, and among those to the latest to start.
func (s *splitter) sweep() {
	slices.SortStableFunc(s.claims, func(a, b claim) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end)) })
	open := make([][]claim, 2*len(precedence))
	for now, next := s.start, 0; now < s.end; {
		for ; next < len(s.claims) && s.claims[next].start <= now; next++ {
			c := s.claims[next]
			open[c.rank] = append(open[c.rank], c)
		}
		latest := func(rank int) *claim {
			for n := len(open[rank]); n > 0; n-- {
				open[rank] = open[rank][:n]
				if open[rank][n-1].end > now {
					return &open[rank][n-1]
				}
			}
			open[rank] = open[rank][:0]
			return nil
		}
		var winner *claim
		for rank := len(open) - 1; winner == nil; rank-- { // the lowest covers the whole subject
			winner = latest(rank)
		}
		part, until := winner.part, winner.end
		if around := latest(2 * slices.Index(precedence, InEvent)); around != nil && part.Kind == Blocked {
			part, until = s.part(Part{Kind: Blocked, What: part.What + ", in " + around.part.What}), min(until, around.end)
		}
		if next < len(s.claims) {
			until = min(until, s.claims[next].start)
		}
		part.Time += time.Duration(float64(until-now) * s.weight)
		now = until
	}
}

// addShortWaits takes out of a lone task's running time the waits that its totals count,
// but that were too short to be events.
func (s *splitter) addShortWaits(waited []event.Record) {
	tasks := slices.DeleteFunc(slices.Clone(waited), func(r event.Record) bool { return roleOf(r.Schema()) != taskRole })
	if len(tasks) != 1 {
		return
	}
	seen := map[role]time.Duration{}
	for _, r := range waited {
		seen[roleOf(r.Schema())] += r.Duration()
	}
	totals := catalog.TaskRun.Decode(tasks[0])
	running := s.part(Part{Kind: Running, What: inTask})
	for _, wait := range []struct {
		kind  PartKind
		role  role
		total time.Duration
	}{{Queued, queueRole, totals.Queued}, {Blocked, blockRole, totals.Blocked}, {Paused, pauseRole, totals.Paused}} {
		// The two are timed a few microseconds apart.
		if short := min(wait.total-seen[wait.role], running.Time); short >= s.length()/100 {
			running.Time -= short
			s.part(Part{Kind: wait.kind, What: "in waits that were not recorded one by one"}).Time += short
		}
	}
}

func (s *subject) newSplitter() *splitter {
	return &splitter{subject: s, weight: 1, parts: map[[2]string]*Part{}, held: map[int64]Stop{}}
}

// finish returns the parts as reasons, and the longest stops that held the subject.
func (s *splitter) finish() (reasons []reason, stops []Stop) {
	for _, p := range s.parts {
		reasons = append(reasons, s.reasonOf(*p))
	}
	held := top[Stop]{limit: 3, size: (*Stop).Length, items: []Stop{}}
	for _, id := range slices.Sorted(maps.Keys(s.held)) {
		held.items = append(held.items, s.held[id])
	}
	return reasons, held.sorted()
}

// splitDeclared divides the times in which the critical path was in Fermata's pauses and queues.
func (s *subject) splitDeclared(steps []critical.Step) ([]reason, []Stop) {
	sp := s.newSplitter()
	for _, step := range steps {
		sp.start, sp.end, sp.claims, sp.weight = step.Start, step.End, nil, step.Time/float64(max(step.Length(), 1))
		sp.claim(sp.start, sp.end, Part{Kind: Unexplained})
		for _, r := range s.own {
			if start, end := r.UnixNano(); start < sp.end && end > sp.start && (catalog.Pause.Is(r) || catalog.TaskQueue.Is(r)) {
				sp.add(r)
			}
		}
		for _, stop := range s.stops.items { // it may have been waiting for another worker, which the stop held
			sp.claimHolds(sp.start, sp.end, stop)
		}
		sp.sweep()
	}
	return sp.finish()
}

// explainEvents explains a subject from its spans and events alone.
func (s *subject) explainEvents() *Explanation {
	if s.kind == stopSubject {
		parts := []Part{pausedPart(s.stop, arriving), pausedPart(s.stop, operating), pausedPart(s.stop, releasing)}
		parts[0].Time, parts[1].Time, parts[2].Time = s.stop.TimeToSafepoint, s.stop.AtSafepoint, s.stop.Release
		e := s.newExplanation([]reason{s.reasonOf(parts[0]), s.reasonOf(parts[1]), s.reasonOf(parts[2])})
		e.Stops = []Stop{*s.stop}
		return e
	}
	sp, waited := s.newSplitter(), s.waitedFor()
	sp.start, sp.end = s.start, s.end
	sp.claim(s.start, s.end, Part{Kind: Unexplained})
	for _, r := range waited {
		sp.add(r)
	}
	sp.sweep()
	sp.addShortWaits(waited)
	reasons, stops := sp.finish()
	e := s.newExplanation(reasons)
	e.Stops = stops
	return e
}
