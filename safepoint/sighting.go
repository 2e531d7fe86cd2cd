package safepoint

import (
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/sys/label"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// A sighting is what a late worker's stack showed.
type sighting struct {
	stack *stack.Stack
	where string
	cause Cause
}

// watch is for a round that has to wait. It prepares to explain the late workers, should it come to that.
func (r *round) watch(captureDelay time.Duration) {
	r.list()
	r.after(captureDelay/2, r.probe)
	r.after(captureDelay, r.capture)
	r.sweep()
}

// capture asks for a look at the stacks of the workers that are late.
func (r *round) capture() {
	r.s.camera.request(func() *shot {
		if r.ended() {
			return nil
		}
		return r.shot()
	})
}

func (r *round) shot() *shot {
	late := r.filter(func(d *debt) bool { return d.blameworthy() && d.sighting.Load() == nil })
	if len(late) == 0 {
		return nil
	}
	r.noteCrowd() // the probe may itself be waiting to start
	return &shot{
		// One that has arrived since may have done so before the instant of the profile.
		taken: func() { late = slices.DeleteFunc(late, func(d *debt) bool { return !d.blameworthy() }) },
		develop: func(snapshot *label.Snapshot) {
			shared := map[*stack.Stack]*sighting{}
			for _, d := range late {
				if found := d.worker.stackIn(snapshot); found != nil {
					if shared[found] == nil {
						shared[found] = newSighting(found, d)
					}
					d.sighting.Store(shared[found])
				}
			}
		},
	}
}

func (w *Worker) stackIn(snapshot *label.Snapshot) *stack.Stack {
	if w.transient {
		return snapshot.Stack(w.tag.ID, runFunction)
	}
	if w == w.s.visitor {
		return snapshot.Stack(w.tag.ID, visitFunction)
	}
	return snapshot.Stack(w.tag.ID, w.root.Load().Root())
}

// newSighting judges the stack of d's worker, or with a nil d that of a stop's function.
func newSighting(found *stack.Stack, d *debt) *sighting {
	frames := found.Frames()
	s := &sighting{cause: CauseComputing, where: stack.Culprit(frames), stack: found.Trimmed(stack.TrimScheduler)}
	// Judge by the frames of Go's and this library's that the user's code called into.
	entry, allocating := "", false
	for _, f := range frames {
		name := f.Function
		if !stack.Standard(name) && !stack.Own(name) {
			break
		}
		entry = name
		allocating = allocating || strings.HasPrefix(name, "runtime.mallocgc")
		if name == "runtime.gopark" || name == "runtime.cgocall" || strings.HasPrefix(name, "syscall.") {
			s.cause = CauseBlocked
		}
	}
	switch {
	case allocating: // helping the collector, or waiting to
		s.cause = CauseComputing
	case d == nil:
	case d.round.grace != nil && stateIn(frames) != StateRunnable:
		s.cause = CauseWaiting
	case d.round.grace == nil && stack.Function(entry) == pollFunction && !inCritical(frames) && !d.worker.hostsRun(frames): // it would arrive if it could run
		s.cause = CauseNotScheduled
	}
	return s
}

// hostsRun reports whether the worker's stack is inside a nested Run, whose polls are another worker's.
func (w *Worker) hostsRun(frames []stack.Frame) bool {
	runs := stack.Count(frames, runFunction)
	return runs > 1 || runs == 1 && !w.transient
}

// goTurn is how long Go lets a goroutine run while others wait, unless the machine is overloaded.
const goTurn = 20 * time.Millisecond

// noteCrowd notes how long the goroutines that are runnable could keep one waiting. It allows
// two turns for all but the first, or a busy machine would get an innocent worker blamed.
func (r *round) noteCrowd() {
	sample := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(sample)
	if runnable := time.Duration(sample[0].Value.Uint64()); runnable > 1 {
		r.crowding.CompareAndSwap(0, int64(goTurn*(2*(runnable-1)-1)/time.Duration(runtime.GOMAXPROCS(0))))
	}
}

// probe learns what a stack cannot show: whether late workers had the chance to run.
// It goes to the back of Go's run queue, twice, to see how long that takes.
func (r *round) probe() {
	r.noteCrowd()
	runtime.Gosched()
	runtime.Gosched()
	r.probed.Store(int64(r.now()))
}
