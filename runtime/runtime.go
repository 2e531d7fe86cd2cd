package runtime

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/fermata-go/fermata/internal/sched"
	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/sched/list"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/percpu"
	"github.com/fermata-go/fermata/safepoint"
)

var synchronizer = sched.Safepoint.(sched.API[safepoint.Synchronizer, safepoint.Worker])

// A Runtime runs tasks on a few run slots, in time slices. Each task is a worker of
// the embedded synchronizer. Its methods are safe from any goroutine.
type Runtime struct {
	*safepoint.Synchronizer

	config
	sliceTicks clock.Ticks
	maxDebt    float64 // in ticks
	main       *Group
	lanes      []lane
	spares     sync.Pool // of runners
	network    network
	_          [percpu.CacheLine]byte

	// mu guards the rest, and every group and task: see scheduler.go.
	mu         explore.Mutex
	slots      int
	loans      int // holders that are stuck
	live       int // tasks accepted and not ended, but for those in lanes
	holders    list.List[Task]
	ready      groupHeap
	floor      float64 // the virtual time of the groups being served
	weight     int     // of the groups that hold or could take a slot
	granted    *runner // those to be woken by unlock
	leases     list.List[lane]
	aside      list.List[Task] // blocked, or suspended one by one
	groups     list.List[Group]
	processors int
	monitor    monitor
	drained    chan struct{} // made by Close, and closed when live is zero
}

// New returns a runtime. It has no goroutine, timer or file while it has no task.
func New(options ...Option) *Runtime {
	rt := &Runtime{config: config{slice: defaultSlice, loanLimit: defaultLoans, onPanic: logPanic}}
	for _, option := range options {
		option(&rt.config)
	}
	rt.Synchronizer = safepoint.New(rt.safepoint...)
	rt.sliceTicks = clock.Current().Ticks(rt.slice)
	rt.maxDebt = float64(clock.Current().Ticks(max(maxDebt, 2*rt.slice)))
	rt.main = rt.NewGroup("default", rt.group...)
	rt.followProcessors()
	rt.lanes = newLanes(rt.processors)
	runtimes.Add(rt)
	return rt
}

var runtimes stats.Set[Runtime]

func init() {
	stats.Reporters = append(stats.Reporters, func(status *stats.Status) {
		for rt := range runtimes.All() {
			counts := rt.Stats()
			status.Queued += int64(counts.Queued)
			status.Loans += int64(counts.Loans)
		}
	})
}

func (rt *Runtime) followProcessors() {
	rt.processors = runtime.GOMAXPROCS(0)
	if rt.slots = rt.fixedSlots; rt.slots == 0 {
		rt.slots = rt.processors
	}
}

// Go is [Group.Go] in the default group.
func (rt *Runtime) Go(ctx context.Context, name string, fn func(*safepoint.Worker) error) (*Task, error) {
	return rt.main.Go(ctx, name, fn)
}

// Run is [Group.Run] in the default group. For a worker that needs no run slot, call
// rt.Synchronizer.Run.
func (rt *Runtime) Run(ctx context.Context, name string, fn func(*safepoint.Worker) error) error {
	return rt.main.Run(ctx, name, fn)
}

// Tasks returns the tasks that have not ended, starting with those that hold a slot.
// It answers during a pause.
func (rt *Runtime) Tasks() []*Task {
	rt.lock()
	defer rt.unlock()
	rt.claimAll()
	tasks := rt.appendUnqueued(make([]*Task, 0, rt.live))
	for g := range rt.groups.All() {
		tasks = g.appendQueued(tasks)
	}
	return tasks
}

func (rt *Runtime) appendUnqueued(tasks []*Task) []*Task {
	return slices.AppendSeq(slices.AppendSeq(tasks, rt.holders.All()), rt.aside.All())
}

func (g *Group) appendQueued(tasks []*Task) []*Task {
	for i := range g.queues {
		tasks = slices.AppendSeq(tasks, g.queues[i].All())
	}
	return tasks
}

// Stats counts a runtime's slots and tasks at one instant.
type Stats struct {
	Slots   int
	Loans   int // slots lent beyond Slots, because their holders are stuck
	Running int // tasks that hold a slot
	Queued  int // tasks that wait for one, those of suspended groups too
	Tasks   int // all that have not ended
}

// Stats returns the current counts. It answers during a pause.
func (rt *Runtime) Stats() Stats {
	rt.lock()
	defer rt.unlock()
	rt.claimAll()
	rt.followProcessors()
	rt.dispatch(clock.Now(), nil)
	return Stats{
		Slots: rt.slots, Loans: rt.lent(), Running: rt.holders.Len(),
		Queued: rt.live - rt.holders.Len() - rt.aside.Len(), Tasks: rt.live,
	}
}
