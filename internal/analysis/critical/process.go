package critical

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/timeline"
)

// A Usage is what the kernel said of the process over a short time.
type Usage struct {
	timeline.Interval
	CPU       time.Duration // that it got; 0 if that is not known
	Throttled time.Duration // by a quota, summed over processors
}

// A Span is one of the program's spans, on the goroutine that started it.
type Span struct {
	timeline.Interval
	Name    string
	ID      [8]byte
	Request bool
}

// A Process is a timeline, and what else is known of the same time. It is good until the timeline changes.
type Process struct {
	*timeline.Timeline
	spans  map[timeline.GoID][]Span // each by its start
	usages []usage
	halts  []halt // in order, and apart

	resources   map[string]*resource
	holding     map[*resource][]lastSeen
	atEnd       []lastSeen
	ownCode     map[timeline.GoID]bool
	children    map[timeline.GoID][]*timeline.Goroutine
	allocations map[int64]weights // by allocationPeriod
	functions   map[*timeline.Stack]string
	spare       []Step // the last path's memory
}

// A halt is a time in which none of the program ran.
type halt struct {
	timeline.Interval
	kind Kind
	stop *timeline.WorldStop
}

type usage struct {
	Usage
	measured bool
	withheld float64 // the share of the time that goroutines seemed to run, and had no processor
}

// NewProcess takes over spans and usages, which may be in any order.
func NewProcess(t *timeline.Timeline, spans map[timeline.GoID][]Span, usages []Usage) *Process {
	t.Classify()
	p := &Process{
		Timeline: t, spans: spans, resources: map[string]*resource{}, holding: map[*resource][]lastSeen{},
		ownCode: map[timeline.GoID]bool{}, allocations: map[int64]weights{}, functions: map[*timeline.Stack]string{},
	}
	for _, own := range spans {
		slices.SortFunc(own, func(a, b Span) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(b.End, a.End)) })
	}
	for _, u := range usages {
		if u.Overlap(t.Interval) > 0 {
			p.usages = append(p.usages, usage{Usage: u})
		}
	}
	slices.SortFunc(p.usages, func(a, b usage) int { return cmp.Compare(a.End, b.End) })
	p.findHalts()
	return p
}

// frozenSilence is a silence that neither Go's time slice nor a heartbeat explains, on a machine that is merely busy.
const frozenSilence = int64(50 * time.Millisecond)

func (p *Process) findHalts() {
	var silent []halt
	for _, s := range p.Silences {
		// Go preempts whatever runs for 10 ms, and that would be an event.
		expected := p.Heartbeat > 0 && s.Length() > int64(p.Heartbeat)*3/2 || s.Running > 1 || s.Running == 1 && (p.Preemptive || p.Heartbeat > 0)
		switch {
		case expected && s.Length() > int64(25*time.Millisecond) && p.throttledIn(s.Interval) >= s.Length()/4:
			silent = append(silent, halt{Interval: s.Interval, kind: Throttled})
		case expected && s.Length() >= frozenSilence && !p.isInStop(s.Interval):
			silent = append(silent, halt{Interval: s.Interval, kind: Frozen})
		}
	}
	for i := range p.WorldStops {
		stop := halt{p.WorldStops[i].Interval, WorldStopped, &p.WorldStops[i]}
		for ; len(silent) > 0 && silent[0].Start < stop.End; silent = silent[1:] {
			before := stop
			before.End, stop.Start = silent[0].Start, max(stop.Start, silent[0].End)
			p.addHalt(before)
			p.addHalt(silent[0])
		}
		p.addHalt(stop)
	}
	p.halts = append(p.halts, silent...)
}

func (p *Process) addHalt(h halt) {
	if h.End > h.Start {
		p.halts = append(p.halts, h)
	}
}

func (p *Process) isInStop(in timeline.Interval) bool {
	i := sort.Search(len(p.WorldStops), func(i int) bool { return p.WorldStops[i].End >= in.End })
	return i < len(p.WorldStops) && p.WorldStops[i].Start <= in.Start
}

func (p *Process) usagesIn(in timeline.Interval) []usage {
	usages := p.usages[sort.Search(len(p.usages), func(i int) bool { return p.usages[i].End > in.Start }):]
	return usages[:sort.Search(len(usages), func(i int) bool { return usages[i].Start >= in.End })]
}

func (p *Process) throttledIn(in timeline.Interval) (total int64) {
	for _, u := range p.usagesIn(in) {
		total += int64(u.Throttled)
	}
	return total
}

func (p *Process) haltsIn(in timeline.Interval) []halt {
	halts := p.halts[sort.Search(len(p.halts), func(i int) bool { return p.halts[i].End > in.Start }):]
	return halts[:sort.Search(len(halts), func(i int) bool { return halts[i].Start >= in.End })]
}

// withheld returns the share of their running time that the kernel did not give goroutines. It sets
// the processor time that the process got against the time that its goroutines seemed to run, over the same interval.
func (p *Process) withheld(u *usage) float64 {
	if u.measured || u.CPU == 0 || u.Start < p.Start || u.End > p.End {
		return u.withheld
	}
	var ran int64
	for processor := range p.Processors {
		for _, run := range p.RunsIn(processor, u.Interval) {
			within := timeline.Interval{Start: max(run.Start, u.Start), End: min(run.End, u.End)}
			ran += within.Length()
			for _, h := range p.haltsIn(within) {
				if h.kind != WorldStopped {
					ran -= h.Overlap(within)
				}
			}
		}
	}
	// Other programs take a little from any process, which is no cause of anything.
	least := 0.6
	if u.Throttled > 0 {
		least = 0.2
	}
	u.measured = true
	if share := 1 - float64(u.CPU)/float64(max(ran, 1)); share >= least && ran >= u.Length()/10 {
		u.withheld = share
	}
	return u.withheld
}

// addUntil adds a wait that really ended at end. A halt delayed it only if it ended right after.
func (w *walker) addUntil(step Step, end int64, in scope) {
	halts := w.haltsIn(timeline.Interval{Start: step.Start, End: end})
	first := len(halts)
	for ; first > 0 && end-halts[first-1].End <= max(halts[first-1].Length()/5, int64(time.Millisecond)); first-- {
		end = halts[first-1].Start
	}
	w.addAround(step, halts[first:], in)
}

// add adds a step that any halt delayed.
func (w *walker) add(step Step, in scope) { w.addAround(step, w.haltsIn(step.Interval), in) }

func (w *walker) addAround(step Step, halts []halt, in scope) {
	for _, h := range slices.Backward(halts) {
		after, within := step, step
		after.Start = max(h.End, step.Start)
		within.Interval, within.Kind, within.Stop = timeline.Interval{Start: max(h.Start, step.Start), End: min(h.End, step.End)}, h.kind, h.stop
		w.addRunning(after, in)
		w.addWhole(within, in)
		step.End = min(step.End, h.Start)
	}
	w.addRunning(step, in)
}

// addRunning adds a step. If that needed a processor, the share that the kernel withheld becomes a step of its own.
func (w *walker) addRunning(step Step, in scope) {
	if step.End <= step.Start {
		return
	}
	var share float64
	kind := Starved
	if step.Kind == Computing || step.Kind == Runnable || step.Kind == Collecting {
		usages := w.usagesIn(step.Interval)
		for i := range usages {
			share += w.withheld(&usages[i]) * float64(usages[i].Overlap(step.Interval)) / float64(step.Length())
			if usages[i].Throttled > 0 {
				kind = Throttled
			}
		}
	}
	share = min(share, 1)
	if share > 0 {
		withheld, part := step, in
		withheld.Kind, part.weight = kind, in.weight*share
		w.addWhole(withheld, part)
		in.weight -= part.weight
	}
	w.addWhole(step, in)
}

// childrenOf returns the goroutines that one started, in order.
func (p *Process) childrenOf(id timeline.GoID) []*timeline.Goroutine {
	if p.children == nil {
		p.children = map[timeline.GoID][]*timeline.Goroutine{}
		for _, g := range p.Goroutines {
			if g.Creator != 0 {
				p.children[g.Creator] = append(p.children[g.Creator], g)
			}
		}
		for _, children := range p.children {
			slices.SortFunc(children, func(a, b *timeline.Goroutine) int {
				return cmp.Or(cmp.Compare(a.Created, b.Created), cmp.Compare(a.ID, b.ID))
			})
		}
	}
	return p.children[id]
}

// spanAt returns the innermost span that a goroutine was in, of requests or of the others, or nil.
func (p *Process) spanAt(id timeline.GoID, t int64, request bool) *Span {
	spans := p.spans[id]
	last := sort.Search(len(spans), func(i int) bool { return spans[i].Start > t }) - 1
	const maxSiblings = 256
	for i := last; i >= 0 && i > last-maxSiblings; i-- {
		if spans[i].End >= t && spans[i].Request == request {
			return &spans[i]
		}
	}
	return nil
}
