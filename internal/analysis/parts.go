package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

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

func stopParts(s *Stop) []Part {
	parts := []Part{pausedPart(s, arriving), pausedPart(s, operating), pausedPart(s, releasing)}
	parts[0].Time, parts[1].Time, parts[2].Time = s.TimeToSafepoint, s.AtSafepoint, s.Release
	return sortParts(parts)
}

func sortParts(parts []Part) []Part {
	parts = slices.DeleteFunc(parts, func(p Part) bool { return p.Time <= 0 })
	slices.SortFunc(parts, func(a, b Part) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.What, b.What))
	})
	return parts
}

// A claim is an interval that a part may get.
type claim struct {
	start, end int64
	rank       int
	part       *Part
}

type splitter struct {
	*subject
	parts  map[[2]string]*Part
	claims []claim
	held   map[int64]Stop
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
	case taskRole:
		s.claim(start, end, Part{Kind: Running, What: "holding a run slot"})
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
		part.Time += time.Duration(until - now)
		now = until
	}
}

// addShortWaits takes out of a lone task's running time the waits that its totals count,
// but that were too short to be events.
func (s *splitter) addShortWaits() {
	tasks := slices.DeleteFunc(slices.Clone(s.own), func(r event.Record) bool { return roleOf(r.Schema()) != taskRole })
	if len(tasks) != 1 {
		return
	}
	seen := map[role]time.Duration{}
	for _, r := range s.own {
		seen[roleOf(r.Schema())] += r.Duration()
	}
	totals := catalog.TaskRun.Decode(tasks[0])
	running := s.part(Part{Kind: Running, What: "holding a run slot"})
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

// split divides the subject's time, and returns the longest stops that held it.
func (s *subject) split() ([]Part, []Stop) {
	sp := &splitter{subject: s, parts: map[[2]string]*Part{}, held: map[int64]Stop{}}
	sp.claim(s.start, s.end, Part{Kind: Unexplained})
	for _, r := range s.own {
		sp.add(r)
	}
	sp.sweep()
	sp.addShortWaits()
	parts := []Part{}
	for p := range maps.Values(sp.parts) {
		parts = append(parts, *p)
	}
	held := top[Stop]{limit: 3, size: (*Stop).Length, items: slices.AppendSeq([]Stop{}, maps.Values(sp.held))}
	return sortParts(parts), held.sorted()
}
