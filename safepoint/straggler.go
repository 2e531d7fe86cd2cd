package safepoint

import (
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fermata-go/fermata/internal/label"
	"github.com/fermata-go/fermata/internal/stack"
)

// A Straggler is a worker that an operation was still waiting for.
type Straggler struct {
	Name  string
	Late  time.Duration // how long it had been waited for
	Cause Cause
	// Stack is the one it had while late, two lines to a frame. It is empty if none
	// was taken in time, or if it was not certain which goroutine is the worker's.
	Stack string
	// Where is the innermost frame of Stack outside Go's standard library and this
	// one, as "pkg.Function file.go:12".
	Where string
}

// A Cause is why a worker was late.
type Cause string

// The causes.
const (
	CauseUnknown      Cause = ""
	CauseComputing    Cause = "computing"     // it ran without reaching a safe point
	CauseBlocked      Cause = "blocked"       // it waited without saying so
	CauseNotScheduled Cause = "not_scheduled" // it was ready, and Go ran others
)

// A sighting is what a late worker's stack showed.
type sighting struct {
	stack, where string
	cause        Cause
}

const (
	// Resting 20 times as long as a capture took keeps captures under 5% of one
	// processor. One that took more than 30 µs a goroutine was mostly waiting to run.
	costPerGoroutine = 30 * time.Microsecond
	captureRest      = 20
	minCaptureRest   = 20 * time.Millisecond
	maxCaptureRest   = 10 * time.Second

	// goTurn is the longest that Go lets a goroutine run while others wait.
	goTurn = 20 * time.Millisecond
)

// A camera limits how often goroutine profiles are taken.
type camera struct {
	mu   sync.Mutex
	busy bool
	next time.Time
}

// use calls fn and returns 0, or returns how long to wait before trying again.
func (c *camera) use(fn func()) time.Duration {
	c.mu.Lock()
	wait := max(time.Until(c.next), 0)
	if c.busy {
		wait = minCaptureRest
	}
	c.busy = c.busy || wait == 0
	c.mu.Unlock()
	if wait > 0 {
		return wait
	}
	start := time.Now()
	fn()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy = false
	cost := min(time.Since(start), time.Duration(runtime.NumGoroutine())*costPerGoroutine)
	c.next = time.Now().Add(min(max(captureRest*cost, minCaptureRest), maxCaptureRest))
	return 0
}

// capture looks at the stacks of the workers that are late. It runs on a timer's
// goroutine, so no deadline waits for it.
func (r *round) capture() {
	late := r.filter(func(d *debt) bool { return d.blameworthy() && d.sighting.Load() == nil })
	if len(late) == 0 {
		return
	}
	wait := r.s.camera.use(func() {
		// One that has arrived since may have done so before the instant of the profile.
		snapshot := label.Take(func() { late = slices.DeleteFunc(late, func(d *debt) bool { return !d.blameworthy() }) })
		shared := map[*runtime.Frame]*sighting{}
		for _, d := range late {
			frames := d.worker.framesIn(snapshot)
			if len(frames) == 0 {
				continue
			}
			if shared[&frames[0]] == nil {
				shared[&frames[0]] = newSighting(frames)
			}
			d.sighting.Store(shared[&frames[0]])
		}
	})
	if wait > 0 {
		r.after(wait, r.capture)
	}
}

// blameworthy reports whether the operation is waiting for this worker's doing. A
// handshake's target that is safe is waiting for its turn instead.
func (d *debt) blameworthy() bool {
	return d.owing() && (d.round.handshake == nil || d.worker.word.Load()&phaseMask == running)
}

func (w *Worker) framesIn(snapshot *label.Snapshot) []runtime.Frame {
	if w.transient {
		return snapshot.Stack(w.tag.ID, runFunction)
	}
	return snapshot.Stack(w.tag.ID, stack.Root(w.root.Load()).Function())
}

const workerMethod = stack.Module + "safepoint.(*Worker)."

func newSighting(frames []runtime.Frame) *sighting {
	s := &sighting{cause: CauseComputing, where: stack.Culprit(frames), stack: formatStack(frames)}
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
	case entry == workerMethod+"Poll" && !inCritical(frames): // it would arrive if it could run
		s.cause = CauseNotScheduled
	}
	return s
}

// probe learns what a stack cannot show: whether late workers had the chance to
// run. It notes how long the goroutines that are runnable could keep one waiting,
// then goes to the back of Go's run queue, twice, to see how long they do.
func (r *round) probe() {
	sample := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(sample)
	if runnable := time.Duration(sample[0].Value.Uint64()); runnable > 1 {
		r.crowding.Store(int64(goTurn * (runnable - 1) / time.Duration(runtime.GOMAXPROCS(0))))
	}
	runtime.Gosched()
	runtime.Gosched()
	r.probed.Store(int64(r.now()))
}

// watch prepares to explain the round's late workers, should it come to that.
func (r *round) watch(captureDelay time.Duration) {
	r.after(captureDelay/2, r.probe)
	r.after(captureDelay, r.capture)
}

// straggler describes the worker, as seen in this round or else in earlier.
func (d *debt) straggler(earlier *sighting) Straggler {
	s := Straggler{Name: d.name, Late: d.length()}
	seen := d.sighting.Load()
	if seen == nil {
		seen = earlier
	}
	if seen != nil {
		s.Stack, s.Where, s.Cause = seen.stack, seen.where, seen.cause
	}
	probed := time.Duration(d.round.probed.Load())
	hadTurn := probed != 0 && probed < d.end() || s.Late >= time.Duration(d.round.crowding.Load())
	if s.Cause != CauseBlocked && !hadTurn {
		s.Cause = CauseNotScheduled
	}
	return s
}

// stragglers describes those that the round is waiting for.
func (r *round) stragglers() []Straggler {
	var list []Straggler
	for _, d := range r.filter((*debt).blameworthy) {
		list = append(list, d.straggler(nil))
	}
	return list
}
