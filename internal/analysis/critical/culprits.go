package critical

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/analysis/timeline"
)

// This file says who had the processors, and who allocated.

// A Place is one of a stack's named frames.
type Place struct {
	Stack *timeline.Stack
	Named int // which, from the innermost
}

// Known reports whether there is a place.
func (p Place) Known() bool { return p.Stack != nil && p.Named < len(p.Stack.Named) }

// Function returns the place's function, or "".
func (p Place) Function() string {
	if !p.Known() {
		return ""
	}
	return p.Stack.Frames[p.Stack.Named[p.Named]].Function
}

// weights is an amount for each stack.
type weights map[*timeline.Stack]float64

func (w weights) total() (total float64) {
	for _, s := range w.heaviest() { // in order, since sums of floats depend on it
		total += w[s]
	}
	return total
}

func (w weights) heaviest() []*timeline.Stack {
	return slices.SortedFunc(maps.Keys(w), func(a, b *timeline.Stack) int { return cmp.Or(cmp.Compare(w[b], w[a]), cmp.Compare(a.ID, b.ID)) })
}

// hottest returns the innermost function that has most of what the heaviest function has, and its amount.
func (w weights) hottest() (place Place, amount float64) {
	stacks, inclusive := w.heaviest(), map[string]float64{}
	var most float64
	for _, s := range stacks {
		seen := map[string]bool{}
		for _, i := range s.Named {
			if function := s.Frames[i].Function; !seen[function] {
				seen[function] = true
				inclusive[function] += w[s]
				most = max(most, inclusive[function])
			}
		}
	}
	for _, s := range stacks {
		for named := range s.Named {
			candidate := Place{s, named}
			if own := inclusive[candidate.Function()]; own >= 0.55*most {
				// It is further in than the one so far if its stack has that one further out.
				if !place.Known() || isCalledFrom(candidate, place.Function()) {
					place, amount = candidate, own
				}
				break
			}
		}
	}
	return place, amount
}

func isCalledFrom(p Place, function string) bool {
	return p.Function() != function && slices.ContainsFunc(p.Stack.Named[p.Named+1:], func(i int) bool { return p.Stack.Frames[i].Function == function })
}

// Users is who had the processors.
type Users struct {
	Place      Place
	Goroutines int     // that were seen there
	Share      float64 // of the processors' time, that Place had
	Collector  float64 // and that the collector had
	Idle       float64
	Request    string // the name of the request that most of them served, or ""
}

// instants is how often the processors are looked at for one finding.
const instants = 96

// usersDuring looks at every processor at instants that are spread evenly over the steps.
func (p *Process) usersDuring(steps []*Step) (u Users) {
	stride, looks := totalTime(steps)/instants, 0.0
	used, goroutines, requests := weights{}, map[*timeline.Stack]map[timeline.GoID]bool{}, map[*timeline.Stack]map[string]float64{}
	next, reached := stride/2, 0.0
	for _, step := range steps {
		for reached += step.Time; next < reached && stride > 0; next += stride {
			t := step.End - int64((reached-next)/step.Time*float64(step.Length()))
			for processor := range min(p.MaxProcs, len(p.Processors)) {
				looks++
				g, index := p.runningOn(processor, t)
				switch {
				case g == nil:
					u.Idle++
				case p.isCollecting(g, index):
					u.Collector++
				default:
					at := p.placeOfUser(g, index)
					if used[at] == 0 {
						goroutines[at], requests[at] = map[timeline.GoID]bool{}, map[string]float64{}
					}
					used[at]++
					goroutines[at][g.ID] = true
					if request := p.spanAt(g.ID, t, true); request != nil {
						requests[at][request.Name]++
					}
				}
			}
		}
	}
	place, amount := used.hottest()
	seen, served := map[timeline.GoID]bool{}, map[string]float64{}
	for at := range used {
		if place.Known() && at.Calls(place.Function()) >= 0 {
			maps.Copy(seen, goroutines[at])
			for name, n := range requests[at] {
				served[name] += n
			}
		}
	}
	looks = max(looks, 1)
	u.Place, u.Goroutines, u.Share, u.Collector, u.Idle = place, len(seen), amount/looks, u.Collector/looks, u.Idle/looks
	if name, n := greatest(served); n > amount/2 {
		u.Request = name
	}
	return u
}

// greatest returns the key with the greatest value, and of equals the first.
func greatest[K cmp.Ordered](m map[K]float64) (key K, value float64) {
	for _, k := range slices.Sorted(maps.Keys(m)) {
		if m[k] > value {
			key, value = k, m[k]
		}
	}
	return key, value
}

// runningOn returns the goroutine that has a processor at an instant. One that is in a system call keeps it until Go takes it back.
func (p *Process) runningOn(processor int, t int64) (g *timeline.Goroutine, index int) {
	const retake = int64(10 * time.Millisecond)
	runs := p.RunsIn(processor, timeline.Interval{Start: t - retake, End: t + 1})
	if len(runs) == 0 {
		return nil, 0
	}
	run := runs[len(runs)-1]
	g = p.Goroutines[run.Goroutine]
	index = p.indexIn(g, t+1)
	if index < 0 || run.End <= t && (g.Segments[index].State != timeline.InSyscall || g.Segments[index].Start != run.End) {
		return nil, 0
	}
	return g, index
}

func (p *Process) isCollecting(g *timeline.Goroutine, index int) bool {
	if g.Segments[index].State == timeline.Assisting {
		return true
	}
	frames := p.placeOfUser(g, index).Frames
	return len(frames) > 0 && slices.ContainsFunc(collectorFunctions, func(name string) bool { return strings.HasPrefix(frames[len(frames)-1].Function, name) })
}

var collectorFunctions = []string{"runtime.gcBgMarkWorker", "runtime.bgsweep", "runtime.bgscavenge"}

// placeOfUser returns the best stack there is for a goroutine that is running.
func (p *Process) placeOfUser(g *timeline.Goroutine, index int) *timeline.Stack {
	at, _ := p.placeOfRun(g, index)
	for i := index - 1; len(at.Frames) == 0 && i >= 0 && i >= index-4; i-- {
		at = p.Stack(g.Segments[i].Stack)
	}
	if len(at.Frames) == 0 {
		return p.Stack(g.Entry)
	}
	return at
}

// An Allocator is the code that allocated most.
type Allocator struct {
	Place, Second      Place
	Share, SecondShare float64
	PerSecond          float64 // bytes, by the whole process
	ForcedBy           Place   // that called runtime.GC, if the collector ran for that reason
}

const (
	allocationPeriod = int64(50 * time.Millisecond)
	// leadUp is the least time before a delay in which the allocation is looked for that made the collector run.
	leadUp = 4 * allocationPeriod
	// maxPeriods bounds the time that is looked at.
	maxPeriods = 100
)

func (p *Process) allocatorBefore(in timeline.Interval) Allocator {
	all := weights{}
	last := in.End / allocationPeriod
	since, forcedBy := in.Start-leadUp, Place{}
	// A cycle is for all that was allocated since the end of the one before.
	if i := sort.Search(len(p.Cycles), func(i int) bool { return p.Cycles[i].End >= in.Start-int64(time.Millisecond) }); i < len(p.Cycles) {
		since = min(since, p.Start)
		if i > 0 {
			since = min(in.Start-leadUp, p.Cycles[i-1].End)
		}
		if began := p.Stack(p.Cycles[i].Stack); began.Calls("runtime.GC") >= 0 {
			forcedBy.Stack = began
		}
	}
	first := max(max(since, p.Start)/allocationPeriod, last-maxPeriods)
	for period := first; period <= last; period++ {
		for at, kib := range p.allocatedIn(period) {
			all[at] += kib
		}
	}
	place, amount := all.hottest()
	total := max(all.total(), 1)
	maps.DeleteFunc(all, func(at *timeline.Stack, _ float64) bool { return at.Calls(place.Function()) >= 0 })
	second, secondAmount := all.hottest()
	return Allocator{place, second, amount / total, secondAmount / total, total * 1024 / time.Duration((last-first+1)*allocationPeriod).Seconds(), forcedBy}
}

// allocatedIn returns the KiB allocated at each stack in the runs that began in a period.
func (p *Process) allocatedIn(period int64) weights {
	allocated := p.allocations[period]
	if allocated != nil {
		return allocated
	}
	allocated = weights{}
	in := timeline.Interval{Start: period * allocationPeriod, End: (period + 1) * allocationPeriod}
	for processor := range p.Processors {
		for _, run := range p.RunsIn(processor, in) {
			g := p.Goroutines[run.Goroutine]
			if g == nil || run.Start < in.Start {
				continue
			}
			for i := g.Index(run.Start) + 1; i < len(g.Segments) && g.Segments[i].Start < run.End; i++ {
				if s := &g.Segments[i]; s.State == timeline.Running && s.Amount > 0 {
					allocated[p.placeOfAllocation(g, i)] += float64(s.Amount)
				}
			}
		}
	}
	p.allocations[period] = allocated
	return allocated
}

// placeOfAllocation prefers the stack of a nearby assist, which is exactly where the goroutine allocated, to where its run ended.
func (p *Process) placeOfAllocation(g *timeline.Goroutine, index int) *timeline.Stack {
	const near = 8
	if !g.Segments[index].Interrupted {
		for _, s := range g.Segments[max(index-near, 0):min(index+near, len(g.Segments))] {
			if s.State == timeline.Assisting && s.Stack != 0 {
				return p.Stack(s.Stack)
			}
		}
	}
	return p.placeOfUser(g, index)
}

// stragglerOf returns where the goroutine was that went on running for most of a stop of the world, if one did.
func (p *Process) stragglerOf(stop *timeline.WorldStop) Place {
	for processor := range p.Processors {
		g, index := p.runningOn(processor, stop.Start+stop.Length()*2/3)
		if g != nil && g.ID != stop.Goroutine && g.Segments[index].State == timeline.Running && !p.isCollecting(g, index) {
			return Place{Stack: p.placeOfUser(g, index)}
		}
	}
	return Place{}
}
