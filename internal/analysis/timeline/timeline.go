// Package timeline holds what Go's execution trace says of each goroutine and processor, compactly
// enough to answer questions about any instant. Times are Unix nanoseconds.
package timeline

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// A GoID is a goroutine's id. Zero is none.
type GoID int64

// A State is what a goroutine is doing.
type State uint8

// The states.
const (
	Running   State = iota
	Assisting       // running the collector's work, because it allocated
	Runnable
	Waiting
	InSyscall
	Gone
)

// A Segment is a goroutine's time in one state, which lasts until its next segment starts.
type Segment struct {
	Start int64
	// Other is the goroutine that ended a wait. For running, it is the last one that this one woke or started.
	Other GoID
	// Stack is where it waited. For running, it is where that ended.
	Stack      StackID
	OtherStack StackID
	// Amount is the KiB that it allocated while running. For a wait on a timer or the network, it is
	// by how many microseconds at most Go was late in noticing, because every processor was busy.
	Amount uint32
	State  State
	// Interrupted says that Stack is a fair sample of where it ran, and not a call that ended the running.
	Interrupted bool
	// Reason is what the trace gave as the kind of a wait. Its stack may say more.
	Reason Primitive
}

// A Goroutine is one goroutine's life, or the part of it that the timeline has.
type Goroutine struct {
	ID           GoID
	Created      int64 // 0 if that was before the timeline
	Creator      GoID  // 0 also if a timer started it
	CreatorStack StackID
	Entry        StackID // its function, if its creation was seen
	Segments     []Segment

	processor int // that it is running on, or -1
	assisting bool
}

// Index returns which segment covers the instant just before t, or -1.
func (g *Goroutine) Index(t int64) int {
	return sort.Search(len(g.Segments), func(i int) bool { return g.Segments[i].Start >= t }) - 1
}

// An Interval is from Start until End.
type Interval struct{ Start, End int64 }

// Overlap returns how long two intervals share.
func (i Interval) Overlap(with Interval) int64 {
	return max(min(i.End, with.End)-max(i.Start, with.Start), 0)
}

// Length returns the interval's length.
func (i Interval) Length() int64 { return i.End - i.Start }

// A Run is one goroutine's time on one processor.
type Run struct {
	Interval
	Goroutine GoID
}

// A Wake is the end of one goroutine's wait, by another.
type Wake struct {
	Interval      // of the wait
	Waiter, Waker GoID
	WakerStack    StackID
}

// minWake is the shortest wait that is indexed by its stack. Shorter ones are most, and make no convoy.
const minWake = int64(200 * time.Microsecond)

// A WorldStop is a stop of Go's world, from the request until the restart.
type WorldStop struct {
	Interval
	Reason    string
	Goroutine GoID
	Stack     StackID
}

// A Cycle is the marking of one garbage collection.
type Cycle struct {
	Interval
	Stack StackID // that began it
}

// A Silence is a time in which the trace has no event at all.
type Silence struct {
	Interval
	Running int // how many goroutines were
}

// minSilence is above Go's time slice.
const minSilence = int64(15 * time.Millisecond)

// A NameID is an index of a timeline's Names. Tasks hold no pointer, so that the collector need not scan millions.
type NameID uint32

// A Task is a task or a region of package runtime/trace.
type Task struct {
	Interval
	Name                    NameID
	ID, Root                uint64 // both are 0 for a region
	Goroutine, EndGoroutine GoID
}

// A Timeline is one stretch of a trace with no gap in it. One goroutine uses it at a time.
type Timeline struct {
	Interval
	// Heartbeat is how often a timer is known to have fired in the process, or 0.
	Heartbeat time.Duration
	// Preemptive is set once a goroutine has been seen to be preempted by a signal.
	Preemptive bool

	Stacks
	Goroutines map[GoID]*Goroutine
	Processors [][]Run // each in order
	MaxProcs   int
	WorldStops []WorldStop
	Cycles     []Cycle // the last may be in progress, and ends at the greatest time
	Silences   []Silence
	Tasks      []Task // that have ended, in that order
	Names      []string

	segments int
}

// EndOf returns when a goroutine's segment ends.
func (t *Timeline) EndOf(g *Goroutine, index int) int64 {
	if index+1 < len(g.Segments) {
		return g.Segments[index+1].Start
	}
	return t.End
}

// RunsIn returns a processor's runs that overlap an interval.
func (t *Timeline) RunsIn(processor int, in Interval) []Run {
	runs := t.Processors[processor]
	runs = runs[sort.Search(len(runs), func(i int) bool { return runs[i].End > in.Start }):]
	return runs[:sort.Search(len(runs), func(i int) bool { return runs[i].Start >= in.End })]
}

// Size returns about how many bytes the timeline takes.
func (t *Timeline) Size() int { return 64*t.segments + 160*len(t.Goroutines) + 64*len(t.Tasks) }

// Forget lets go of what ended before a time.
func (t *Timeline) Forget(before int64) {
	t.Start, t.segments = max(t.Start, before), 0
	for id, g := range t.Goroutines {
		first := max(g.Index(before), 0)
		if g.Segments[first].State == Gone && g.Segments[first].Start < before {
			delete(t.Goroutines, id)
			continue
		}
		g.Segments = dropFirst(g.Segments, first)
		t.segments += len(g.Segments)
	}
	for i, runs := range t.Processors {
		t.Processors[i] = forget(runs, before)
	}
	for _, s := range t.all {
		s.Wakes = forget(s.Wakes, before)
	}
	t.Cycles = forget(t.Cycles, before)
	t.WorldStops, t.Silences, t.Tasks = forget(t.WorldStops, before), forget(t.Silences, before), forget(t.Tasks, before)
}

func (i Interval) end() int64 { return i.End }

// forget returns items, which are in the order of their ends, without those that ended before a time.
func forget[T interface{ end() int64 }](items []T, before int64) []T {
	first, _ := slices.BinarySearchFunc(items, before, func(item T, t int64) int { return cmp.Compare(item.end(), t) })
	return dropFirst(items, first)
}

// dropFirst keeps a list's memory, which a busy goroutine will fill again, unless the list has become far shorter.
func dropFirst[T any](items []T, n int) []T {
	if len(items)-n < cap(items)/8 {
		return slices.Clone(items[n:])
	}
	return slices.Delete(items, 0, n)
}
