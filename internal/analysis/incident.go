package analysis

import (
	"cmp"
	"slices"
	"time"
)

// An Incident is the requests that were slow for one cause.
type Incident struct {
	Requests int           `json:"requests"`
	Cost     time.Duration `json:"cost_ns"` // how much longer than usual they took, in all
	From     time.Time     `json:"from"`
	To       time.Time     `json:"to"`
	Names    []string      `json:"names"` // of the first few kinds of request
	// Estimated says that there were too many slow requests to explain each, so the count and the cost are from a sample.
	Estimated bool `json:"estimated,omitempty"`

	members []*Explanation
	rank    time.Duration
}

const (
	maxIncidentNames = 5
	// routineRank is where requests are listed that may be meant to take long, such as long polls: after any
	// incident that cost more, and before the machine's noise. A service's background jobs are not listed.
	routineRank  = 150 * time.Millisecond
	allClearRank = time.Duration(1)
	// hungTime is the age from which a request in progress is listed, though it may be a stream or a job.
	hungTime = 5 * time.Second
)

// A queue is the lock or pool that a reason waited for.
type queue struct {
	site    string // "" if there is none
	holder  string
	backlog bool // those ahead took short turns
}

// traceBacklogs gives the requests that found a queue still draining the cause of those that it built up
// behind. Those ahead of them were only earlier victims. A queue that was there before, or that grows, has a cause of its own.
func traceBacklogs(all []*Explanation) {
	type jam struct {
		origin *reason // nil if it began with no long turn
		until  int64   // the end of its last request
	}
	jams := map[[2]string]jam{}
	for _, e := range slices.SortedStableFunc(slices.Values(all), func(a, b *Explanation) int { return a.Start.Compare(b.Start) }) {
		r, _ := e.leading()
		if r == nil || r.queue.site == "" || e.subject.typical {
			continue
		}
		key := [2]string{e.subject.run, r.queue.site}
		j := jams[key]
		begins := e.subject.start > j.until
		if begins {
			j.origin = nil
		}
		switch {
		case !r.queue.backlog && (begins || j.origin != nil && r.Time > j.origin.Time):
			j.origin = r
		case r.queue.backlog && j.origin != nil && r.Time <= j.origin.Time && r.key != j.origin.key:
			r.text += " That queue had built up behind " + j.origin.queue.holder + "."
			r.key, r.next = j.origin.key, j.origin.next
		}
		jams[key] = jam{j.origin, max(j.until, e.subject.end)}
	}
}

// isRoutine reports whether nothing says that the request should have been faster.
func (e *Explanation) isRoutine() bool {
	s := e.subject
	switch {
	case s.kind != spanSubject:
		return false
	case s.usual != 0:
		return !s.isSlow()
	}
	return !s.served && e.Verdict.Cause != Lock && e.Verdict.Cause != Pool
}

func (i *Incident) add(e *Explanation, othersAreServed bool) {
	s, end := e.subject, e.Start.Add(e.Length)
	if len(i.members) == 0 || e.Start.Before(i.From) {
		i.From = e.Start
	}
	if end.After(i.To) {
		i.To = end
	}
	if name := cmp.Or(s.name, e.Subject); len(i.Names) < maxIncidentNames && !slices.Contains(i.Names, name) {
		i.Names = append(i.Names, name)
	}
	cost := s.excess() * time.Duration(1+s.unseen)
	i.members, i.Requests, i.Cost, i.Estimated = append(i.members, e), i.Requests+1+s.unseen, i.Cost+cost, i.Estimated || s.unseen > 0
	switch {
	case e.Verdict.Cause == NothingWrong:
		i.rank = allClearRank
	case e.isRoutine() && !s.served && othersAreServed && (!s.open || e.Length < hungTime):
	case e.isRoutine():
		i.rank = max(i.rank, min(routineRank, e.Length))
	default:
		i.rank += cost
	}
}

// example returns the request that stands for the incident: the worst of those with its costliest kind of
// verdict. So it is one of a lock's many waiters, and not the holder.
func (i *Incident) example() *Explanation {
	costs := map[Cause]time.Duration{}
	for _, e := range i.members {
		costs[e.Verdict.Cause] += e.subject.excess()
	}
	worth := func(e *Explanation) (worth int) {
		if e.subject.served {
			worth += 2
		}
		if e.Traced {
			worth++
		}
		return worth
	}
	return slices.MaxFunc(i.members, func(a, b *Explanation) int {
		return cmp.Or(cmp.Compare(costs[a.Verdict.Cause], costs[b.Verdict.Cause]), cmp.Compare(worth(a), worth(b)), cmp.Compare(a.subject.excess(), b.subject.excess()))
	})
}

// chooseIncidents returns what answers the question: the costliest incidents, and then any stop and tasks.
func chooseIncidents(all []*Explanation, q *Question) (chosen []Explanation) {
	all = slices.DeleteFunc(all, func(e *Explanation) bool { return e.subject.typical || e.subject.companion })
	slices.SortStableFunc(all, func(a, b *Explanation) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(b.Length, a.Length)) })
	served := slices.ContainsFunc(all, func(e *Explanation) bool { return e.subject.served })
	var incidents []*Incident
	var rest []*Explanation
	byKey, counted := map[string]*Incident{}, map[[2]string]bool{}
	for _, e := range all {
		if q.isOfOne() || e.subject.kind == stopSubject || e.subject.kind == taskSubject {
			rest = append(rest, e)
			continue
		}
		if byKey[e.key] == nil {
			byKey[e.key] = new(Incident)
			incidents = append(incidents, byKey[e.key])
		}
		// A request that waited for another service's is the same request.
		if once := [2]string{e.key, string(e.Trace[:])}; e.Trace == (TraceID{}) || !counted[once] {
			counted[once] = true
			byKey[e.key].add(e, served)
		} else {
			byKey[e.key].members = append(byKey[e.key].members, e)
		}
	}
	slices.SortStableFunc(incidents, func(a, b *Incident) int { return cmp.Or(cmp.Compare(b.rank, a.rank), cmp.Compare(b.Cost, a.Cost)) })
	for i, incident := range incidents[:min(len(incidents), q.Top)] {
		if e := *incident.example(); e.Verdict.Cause != NothingWrong && (incident.rank > 0 || i == 0) {
			e.Incident = incident
			chosen = append(chosen, e)
		} else if i == 0 {
			chosen = append(chosen, e)
		}
	}
	if !q.isOfOne() { // tasks come last, since a long one is often meant to be
		slices.SortStableFunc(rest, func(a, b *Explanation) int {
			return cmp.Or(cmp.Compare(b.subject.kind, a.subject.kind), cmp.Compare(b.Length, a.Length))
		})
	}
	told := map[string]bool{}
	for _, e := range rest {
		if e.subject.kind == taskSubject && e.Traced && told[e.Subject+e.key] {
			continue
		}
		chosen, told[e.Subject+e.key] = append(chosen, *e), true
	}
	return chosen
}
