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
// the embedded synchronizer. Make one with [New]. Its methods are safe from any goroutine.
type Runtime struct {
	*safepoint.Synchronizer

	config
	sliceTicks   clock.Ticks
	maxOveruse   float64 // in ticks
	defaultGroup *Group
	spareRunners sync.Pool
	netpoller    netpoller
	_            [percpu.CacheLine]byte

	// mu guards the rest, and every group and task: see scheduler.go.
	mu         explore.Mutex
	processors int
	slots      int
	slotUsers  int // tasks that have a slot
	loans      int // slot users that are stuck
	live       int // tasks accepted and not ended

	running         list.List[Task]  // slot users and children without a slot, paused ones too
	inactive        list.List[Task]  // in a declared wait, or suspended one by one
	slicedOut       list.List[Task]  // queued tasks that used up a slice, in the order of rescue
	waitingChildren list.List[Task]  // tasks that have a parent, and are queued or in a declared wait
	groups          list.List[Group] // that have tasks
	shares          shares
	toWake          *runner // a chain, for unlock
	monitor         monitor
	drained         chan struct{} // made by Close, and closed when live is zero
}

// New returns a runtime. It has no goroutine, timer or file while it has no task.
func New(options ...Option) *Runtime {
	rt := &Runtime{config: config{slice: defaultSlice, loanLimit: defaultLoans, onPanic: logPanic, readDemand: readDemand}}
	for _, option := range options {
		option(&rt.config)
	}
	rt.Synchronizer = safepoint.New(rt.safepoint...)
	rt.sliceTicks = clock.Current().Ticks(rt.slice)
	rt.maxOveruse = float64(clock.Current().Ticks(max(maxOveruse, 2*rt.slice)))
	rt.defaultGroup = rt.NewGroup("default", rt.group...)
	runtimes.Add(rt)
	return rt
}

func (rt *Runtime) mustBeMade() {
	if rt.sliceTicks == 0 {
		panic(prefix + "a zero Runtime cannot be used: call runtime.New")
	}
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

// Go is [Group.Go] in the default group.
func (rt *Runtime) Go(ctx context.Context, name string, fn func(*safepoint.Worker) error) (*Task, error) {
	rt.mustBeMade()
	return rt.defaultGroup.Go(ctx, name, fn)
}

// Run is [Group.Run] in the default group. For a worker that needs no run slot, call
// rt.Synchronizer.Run.
func (rt *Runtime) Run(ctx context.Context, name string, fn func(*safepoint.Worker) error) error {
	rt.mustBeMade()
	return rt.defaultGroup.Run(ctx, name, fn)
}

// Tasks returns the tasks that have not ended, starting with those that run. It
// answers during a pause.
func (rt *Runtime) Tasks() []*Task {
	rt.mustBeMade()
	rt.mu.Lock()
	defer rt.unlock()
	tasks := rt.appendUnqueued(make([]*Task, 0, rt.live))
	for g := range rt.groups.All() {
		tasks = g.appendQueued(tasks)
	}
	return tasks
}

// appendUnqueued needs rt.mu.
func (rt *Runtime) appendUnqueued(tasks []*Task) []*Task {
	return slices.AppendSeq(slices.AppendSeq(tasks, rt.running.All()), rt.inactive.All())
}

// Stats counts a runtime's slots and tasks at one instant.
type Stats struct {
	Slots   int
	Loans   int // slots beyond Slots, each in place of a stuck task's
	Running int // tasks that have a slot, which a child of a running task does not
	Queued  int // tasks that wait for one, those of suspended groups too
	Tasks   int // all that have not ended
}

// Stats returns the current counts. It answers during a pause.
func (rt *Runtime) Stats() Stats {
	rt.mustBeMade()
	slots := rt.slotsFor(runtime.GOMAXPROCS(0))
	rt.mu.Lock()
	defer rt.unlock()
	return Stats{Slots: slots, Loans: rt.loans, Running: rt.slotUsers, Queued: rt.queued(), Tasks: rt.live}
}

// queued counts the tasks in the groups' queues. It needs rt.mu.
func (rt *Runtime) queued() int { return rt.live - rt.running.Len() - rt.inactive.Len() }
