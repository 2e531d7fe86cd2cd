package timeline

import (
	"context"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"golang.org/x/exp/trace"

	"github.com/fermata-go/fermata/internal/event/gotrace"
)

// batchSize is how many events pass at a time from the goroutine that parses to the one that builds.
const batchSize = 1024

// Read builds the timeline of a trace. module is the path of the program's main module, or "". Read calls
// sofar after each generation but the last, and that may call Forget. After an error the timeline has what
// came before it.
func Read(ctx context.Context, in io.Reader, module string, sofar func(*Timeline)) (*Timeline, error) {
	b := &builder{
		Timeline: &Timeline{Goroutines: map[GoID]*Goroutine{}, Stacks: newStacks(module)},
		stackIDs: map[trace.Stack]StackID{}, tasks: map[trace.TaskID]Task{}, regions: map[GoID][]Task{}, names: map[string]NameID{}, sofar: sofar,
	}
	full, empty := make(chan []trace.Event, 8), make(chan []trace.Event, 10)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var err error
	go func() {
		defer close(full)
		err = parse(ctx, in, full, empty)
	}()
	for batch := range full {
		for i := range batch {
			b.add(&batch[i])
		}
		empty <- batch[:0]
	}
	b.closeRuns()
	return b.Timeline, err
}

func parse(ctx context.Context, in io.Reader, full chan<- []trace.Event, empty <-chan []trace.Event) (err error) {
	var batch []trace.Event
	defer func() {
		if cause := recover(); cause != nil { // the parser trusts much of what it reads
			err = fmt.Errorf("Go's trace is damaged: %v", cause) //nolint:staticcheck // Go is a name
		}
		select {
		case full <- batch:
		case <-ctx.Done():
		}
	}()
	var ending gotrace.Ending
	reader, err := trace.NewReader(io.TeeReader(in, &ending))
	if err != nil && strings.Contains(err.Error(), "unsupported") { // the package has no value for this error
		return fmt.Errorf("this release of Fermata cannot read Go's trace, which a later Go may have written: %w", err)
	}
	if err != nil {
		return fmt.Errorf("%w; one from before Go 1.22 can be read only whole", cutOrDamaged(err))
	}
	for {
		e, err := reader.ReadEvent()
		if err == io.EOF { //nolint:errorlint // a trace that is cut inside a number gives an error that wraps it
			if ending.IsCut() {
				return cutOrDamaged(io.ErrUnexpectedEOF)
			}
			return nil
		}
		if err != nil {
			return cutOrDamaged(err)
		}
		batch = append(batch, e)
		if len(batch) < batchSize {
			continue
		}
		select {
		case full <- batch:
		case <-ctx.Done():
			return ctx.Err()
		}
		select {
		case batch = <-empty:
		default:
			batch = make([]trace.Event, 0, batchSize)
		}
	}
}

func cutOrDamaged(err error) error {
	message, _, _ := strings.Cut(err.Error(), "\n")                // it may go on for pages
	return fmt.Errorf("Go's trace is cut or damaged: %s", message) //nolint:staticcheck // Go is a name
}

type builder struct {
	*Timeline
	sofar    func(*Timeline)
	offset   int64                   // from the trace's clock to Unix time
	stackIDs map[trace.Stack]StackID // of this generation
	tasks    map[trace.TaskID]Task   // that have begun
	regions  map[GoID][]Task
	names    map[string]NameID
	stop     WorldStop // that has begun
	heap     uint64
	pending  bool // a generation has ended, and sofar has not been told

	active         []bool // by processor: it is not idle
	activeCount    int
	running        int
	saturatedSince int64 // since when no processor has been idle, or 0
}

func (b *builder) add(e *trace.Event) {
	kind := e.Kind()
	if kind == trace.EventSync {
		b.sync(e)
		return
	}
	if b.pending && b.sofar != nil {
		b.closeRuns()
		b.sofar(b.Timeline)
	}
	b.pending = false
	now := max(int64(e.Time())+b.offset, b.End)
	if b.Start == 0 {
		b.Start = now
	} else if now-b.End >= minSilence {
		b.Silences = append(b.Silences, Silence{Interval{b.End, now}, b.running})
	}
	b.End = now
	switch kind {
	case trace.EventStateTransition:
		if s := e.StateTransition(); s.Resource.Kind == trace.ResourceGoroutine {
			b.changeGoroutine(e, &s)
		} else if s.Resource.Kind == trace.ResourceProc {
			_, to := s.Proc()
			b.changeProcessor(int(s.Resource.Proc()), to == trace.ProcRunning)
		}
	case trace.EventMetric:
		b.measure(e)
	case trace.EventRangeBegin, trace.EventRangeActive, trace.EventRangeEnd:
		b.addRange(e, kind != trace.EventRangeEnd)
	case trace.EventStackSample:
		if g := b.Goroutines[idOf(e.Goroutine())]; g != nil && g.last().State == Running {
			b.interrupt(g, b.stackOf(e.Stack()), Running)
		}
	case trace.EventTaskBegin, trace.EventTaskEnd, trace.EventRegionBegin, trace.EventRegionEnd:
		b.addTask(e, kind)
	default:
	}
}

func idOf(id trace.GoID) GoID { return GoID(max(id, 0)) }

func (g *Goroutine) last() *Segment { return &g.Segments[len(g.Segments)-1] }

// sync begins a generation. Its clock is followed only if the wall clock has been set, so that times keep their order.
func (b *builder) sync(e *trace.Event) {
	clear(b.stackIDs)
	b.pending = b.Start != 0
	if snapshot := e.Sync().ClockSnapshot; snapshot != nil {
		offset := snapshot.Wall.UnixNano() - int64(snapshot.Trace)
		if b.Start == 0 || time.Duration(offset-b.offset).Abs() > time.Millisecond {
			b.offset = offset
		}
	} else if b.Start == 0 {
		b.offset = 1 - int64(e.Time()) // before Go 1.25 a trace has no date
	}
}

func (b *builder) stackOf(s trace.Stack) StackID {
	if s == trace.NoStack {
		return 0
	}
	id, known := b.stackIDs[s]
	if !known {
		id = b.intern(s)
		b.stackIDs[s] = id
		b.Preemptive = b.Preemptive || b.Stack(id).Has("runtime.asyncPreempt")
	}
	return id
}

// push is append for the lists that grow to millions. It doubles them, where append would add a quarter
// and so copy each item four times.
func push[T any](list []T, item T) []T {
	if len(list) == cap(list) {
		list = append(make([]T, 0, 2*len(list)+1), list...)
	}
	return append(list, item)
}

func (b *builder) begin(g *Goroutine, s Segment) {
	g.Segments = push(g.Segments, s)
	b.segments++
}

// interrupt ends a running goroutine's segment at a stack, and begins another.
func (b *builder) interrupt(g *Goroutine, at StackID, next State) {
	last := g.last()
	if last.State == Running {
		last.Stack, last.Interrupted = at, at != 0
	}
	b.begin(g, Segment{Start: b.End, State: next, Stack: at})
}

var states = [...]State{trace.GoNotExist: Gone, trace.GoRunnable: Runnable, trace.GoRunning: Running, trace.GoWaiting: Waiting, trace.GoSyscall: InSyscall}

func (b *builder) changeGoroutine(e *trace.Event, s *trace.StateTransition) {
	id := idOf(s.Resource.Goroutine())
	from, to := s.Goroutine()
	g, next := b.Goroutines[id], Segment{Start: b.End, State: states[to], Stack: b.stackOf(s.Stack)}
	switch {
	case g == nil || from == trace.GoNotExist:
		g = &Goroutine{ID: id, processor: -1, Segments: make([]Segment, 0, 4)}
		b.Goroutines[id] = g
		if from == trace.GoNotExist {
			g.Created, g.Creator, g.CreatorStack, g.Entry = b.End, idOf(e.Goroutine()), b.stackOf(e.Stack()), next.Stack
			b.noteWoke(g.Creator, id)
		} else {
			next.Start = b.Start // the trace tells of a goroutine when it first must
		}
	case from == to || from == trace.GoUndetermined:
		if last := g.last(); last.Stack == 0 {
			last.Stack = next.Stack
		}
		return
	case from == trace.GoRunning:
		b.endRunning(g, &next, s.Reason)
	case from == trace.GoWaiting:
		b.endWait(g, e)
		next.Stack = g.last().Stack
	default:
		next.Stack = g.last().Stack
	}
	if to == trace.GoRunning {
		b.beginRun(g, int(e.Proc()), next.Start)
		if g.assisting {
			next.State = Assisting
		}
	}
	b.begin(g, next)
}

func (b *builder) noteWoke(waker, woken GoID) {
	if g := b.Goroutines[waker]; g != nil && g.last().State == Running {
		g.last().Other = woken
	}
}

func (b *builder) beginRun(g *Goroutine, processor int, start int64) {
	b.running++
	if processor < 0 || processor >= maxProcessors {
		return
	}
	b.addProcessors(processor)
	if runs := b.Processors[processor]; len(runs) > 0 {
		start = max(start, runs[len(runs)-1].End)
	}
	g.processor, b.Processors[processor] = processor, push(b.Processors[processor], Run{Interval{start, start}, g.ID})
}

func (b *builder) extendRun(g *Goroutine) {
	if g.processor < 0 {
		return
	}
	if runs := b.Processors[g.processor]; len(runs) > 0 && runs[len(runs)-1].Goroutine == g.ID {
		runs[len(runs)-1].End = b.End
	}
}

// closeRuns makes the runs that are in progress last until now.
func (b *builder) closeRuns() {
	for _, runs := range b.Processors {
		if len(runs) > 0 && b.Goroutines[runs[len(runs)-1].Goroutine] != nil {
			b.extendRun(b.Goroutines[runs[len(runs)-1].Goroutine])
		}
	}
}

func (b *builder) endRunning(g *Goroutine, next *Segment, reason string) {
	b.extendRun(g)
	b.running--
	g.processor = -1
	if next.State == Waiting {
		next.Reason = reasons[reason]
	}
	if last := g.last(); next.Stack != 0 {
		last.Stack, last.Interrupted = next.Stack, reason == "preempted" // where it chose to yield says nothing of where it ran
		if last.Interrupted && next.State == Runnable {
			last.Stack = b.ranAt(next.Stack)
		}
	}
}

// Go's monitor polls the network this often while no processor does.
const networkPollPeriod = 10 * time.Millisecond

func (b *builder) endWait(g *Goroutine, e *trace.Event) {
	wait, waker := g.last(), idOf(e.Goroutine())
	at, length := b.Stack(wait.Stack), b.End-wait.Start
	if wait.Start > b.Start {
		at.Shortest = min(at.Shortest, length)
	}
	// Whoever happens to run the timers or the poller has nothing to do with the wait.
	if waker == 0 || wait.Reason == Network || wait.Reason == Sleep || b.Stack(b.stackOf(e.Stack())).Has("time.sendTime") {
		at.EndedByTimer = true
		wait.Amount = uint32(b.lateness(wait.Reason, int(e.Proc())) / time.Microsecond)
		return
	}
	wait.Other, wait.OtherStack = waker, b.stackOf(e.Stack())
	b.noteWoke(waker, g.ID)
	if length >= minWake && wait.Stack != 0 {
		at.Wakes = append(at.Wakes, Wake{Interval{wait.Start, b.End}, g.ID, waker, wait.OtherStack})
		b.noteRelease(wait.OtherStack, wait.Stack)
	}
}

// lateness returns how long a timer or the network may have been ready for, with no processor free to notice.
func (b *builder) lateness(reason Primitive, processor int) time.Duration {
	if b.saturatedSince == 0 {
		return 0
	}
	late := time.Duration(b.End - b.saturatedSince)
	if reason == Network {
		return min(late, networkPollPeriod)
	}
	if processor < 0 || processor >= len(b.Processors) || len(b.Processors[processor]) == 0 {
		return 0
	}
	runs := b.Processors[processor] // a processor runs its timers between any two goroutines
	return min(late, time.Duration(runs[len(runs)-1].Length()), time.Hour)
}

// maxProcessors is far more than any machine has, and bounds what a damaged trace can make.
const maxProcessors = 1 << 12

func (b *builder) addProcessors(upTo int) {
	for len(b.Processors) <= upTo {
		b.Processors, b.active = append(b.Processors, nil), append(b.active, false)
	}
}

func (b *builder) changeProcessor(processor int, active bool) {
	if processor < 0 || processor >= maxProcessors {
		return
	}
	b.addProcessors(processor)
	switch was := b.active[processor]; {
	case active && !was:
		b.activeCount++
		if b.activeCount >= b.MaxProcs {
			b.saturatedSince = b.End
		}
	case was && !active:
		b.activeCount--
		b.saturatedSince = 0
	}
	b.active[processor] = active
}

func (b *builder) measure(e *trace.Event) {
	switch m := e.Metric(); m.Name {
	case "/memory/classes/heap/objects:bytes":
		heap := m.Value.Uint64()
		if g := b.Goroutines[idOf(e.Goroutine())]; g != nil && b.heap != 0 && heap > b.heap && g.last().State == Running {
			g.last().Amount = uint32(min(uint64(g.last().Amount)+(heap-b.heap)>>10, math.MaxUint32))
		}
		b.heap = heap
	case "/sched/gomaxprocs:threads":
		b.MaxProcs = int(min(m.Value.Uint64(), maxProcessors))
		b.addProcessors(b.MaxProcs - 1)
		if b.activeCount < b.MaxProcs {
			b.saturatedSince = 0
		}
	}
}

func (b *builder) addRange(e *trace.Event, begins bool) {
	r := e.Range()
	if reason, ok := strings.CutPrefix(r.Name, "stop-the-world ("); ok {
		if begins {
			b.stop = WorldStop{Interval{Start: b.End}, strings.TrimSuffix(reason, ")"), idOf(e.Goroutine()), b.stackOf(e.Stack())}
		} else if b.stop.Start != 0 {
			b.stop.End = b.End
			b.WorldStops, b.stop = append(b.WorldStops, b.stop), WorldStop{}
		}
		return
	}
	if r.Name == "GC concurrent mark phase" {
		if last := len(b.Cycles) - 1; last >= 0 && b.Cycles[last].End == math.MaxInt64 && !begins {
			b.Cycles[last].End = b.End
		} else if begins && (last < 0 || b.Cycles[last].End != math.MaxInt64) {
			b.Cycles = append(b.Cycles, Cycle{Interval{b.End, math.MaxInt64}, b.stackOf(e.Stack())})
		}
		return
	}
	if r.Name != "GC mark assist" || r.Scope.Kind != trace.ResourceGoroutine {
		return
	}
	g := b.Goroutines[idOf(r.Scope.Goroutine())]
	if g == nil || g.assisting == begins {
		return
	}
	g.assisting = begins
	if last := g.last(); begins && last.State == Running {
		b.interrupt(g, b.stackOf(e.Stack()), Assisting)
	} else if !begins && last.State == Assisting {
		b.begin(g, Segment{Start: b.End, State: Running, Stack: last.Stack})
	}
}

// maxNames bounds the names of tasks, should a program put ids in them. The rest share one.
const maxNames = 1 << 16

func (b *builder) nameID(name string) NameID {
	id, known := b.names[name]
	if !known && len(b.names) >= maxNames {
		name = "(others)"
		id, known = b.names[name]
	}
	if !known {
		id, b.Names = NameID(len(b.Names)), append(b.Names, strings.TrimRight(name, " "))
		b.names[name] = id
	}
	return id
}

// maxOpenTasks bounds the tasks that never end, and maxRegions how deeply regions nest.
const maxOpenTasks, maxRegions = 1 << 20, 64

func (b *builder) addTask(e *trace.Event, kind trace.EventKind) {
	id := idOf(e.Goroutine())
	switch open := b.regions[id]; {
	case kind == trace.EventTaskBegin && len(b.tasks) < maxOpenTasks:
		t := e.Task()
		task := Task{Interval: Interval{Start: b.End}, Name: b.nameID(t.Type), ID: uint64(t.ID), Root: uint64(t.ID), Goroutine: id}
		if t.Parent != trace.NoTask && t.Parent != trace.BackgroundTask {
			task.Root = b.tasks[t.Parent].Root // 0 if that began before the trace
		}
		b.tasks[t.ID] = task
	case kind == trace.EventTaskEnd:
		if task, begun := b.tasks[e.Task().ID]; begun {
			delete(b.tasks, e.Task().ID)
			task.End, task.EndGoroutine = b.End, id
			b.Tasks = push(b.Tasks, task)
		}
	case kind == trace.EventRegionBegin && len(open) < maxRegions:
		b.regions[id] = append(open, Task{Interval: Interval{Start: b.End}, Name: b.nameID(e.Region().Type), Goroutine: id, EndGoroutine: id})
	case kind == trace.EventRegionEnd && len(open) > 0 && open[len(open)-1].Name == b.nameID(e.Region().Type):
		region := open[len(open)-1]
		region.End = b.End
		b.Tasks, b.regions[id] = push(b.Tasks, region), open[:len(open)-1]
		if len(open) == 1 {
			delete(b.regions, id)
		}
	}
}
