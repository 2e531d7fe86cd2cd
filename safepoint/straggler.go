package safepoint

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/gostats"
	"github.com/fermata-go/fermata/internal/sys/label"
	"github.com/fermata-go/fermata/internal/sys/stack"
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

	frames *stack.Stack // what Stack is the text of
}

// A Cause is why a worker was late.
type Cause string

// The causes.
const (
	CauseUnknown      Cause = ""
	CauseComputing    Cause = "computing"     // it ran without reaching a safe point
	CauseBlocked      Cause = "blocked"       // it waited without saying so
	CauseWaiting      Cause = "waiting"       // it was safe but inside, which delays only a grace period
	CauseNotScheduled Cause = "not_scheduled" // it was ready, and Go ran others
)

// String returns the name, with the cause and place if they are known.
func (s Straggler) String() string {
	why := strings.ReplaceAll(string(s.Cause), "_", " ")
	if s.Where != "" {
		why = strings.TrimSpace(why + " in " + s.Where)
	}
	if why == "" {
		return fmt.Sprintf("%q", s.Name)
	}
	return fmt.Sprintf("%q (%s)", s.Name, why)
}

// stragglers describes the workers that the set's operation is waiting for.
func (set *waitSet) stragglers() []Straggler { return describe(set.delays(delay.delaysOperation)) }

// describe returns the stragglers for delays, in the order of longestFirst.
func describe(delays []delay) (stragglers []Straggler) {
	for _, d := range slices.SortedFunc(slices.Values(delays), longestFirst) {
		stragglers = append(stragglers, d.straggler())
	}
	return stragglers
}

func (d delay) straggler() Straggler {
	s := d.lateStack.Load().straggler(d.name, d.length())
	probeReturned := time.Duration(d.set.probeReturned.Load())
	couldRun := probeReturned != 0 && probeReturned < d.end || s.Late >= time.Duration(d.set.runQueueDelay.Load())
	if s.Cause != CauseBlocked && s.Cause != CauseWaiting && !couldRun {
		s.Cause = CauseNotScheduled
	}
	return s
}

// A lateStack is the stack that a worker had while it was late, and what that shows.
type lateStack struct {
	stack *stack.Stack
	where string
	cause Cause
}

func (a *arrival) hasStack() bool { return a.lateStack.Load() != nil }

// straggler describes a worker that has this stack, which may be nil.
func (l *lateStack) straggler(name string, late time.Duration) Straggler {
	if l == nil {
		return Straggler{Name: name, Late: late}
	}
	return Straggler{Name: name, Late: late, Cause: l.cause, Stack: l.stack.String(), Where: l.where, frames: l.stack}
}

// newLateStack judges the stack of a's worker, or with a nil a the stack of a stop's function.
func newLateStack(found *stack.Stack, a *arrival) *lateStack {
	frames := found.Frames()
	l := &lateStack{cause: CauseComputing, where: stack.Culprit(frames), stack: found.Trimmed(stack.TrimScheduler)}
	// called is the frames of Go and of this library that the user's code has called into, innermost first.
	called := frames
	if i := slices.IndexFunc(frames, func(f stack.Frame) bool { return !stack.Standard(f.Function) && !stack.Own(f.Function) }); i >= 0 {
		called = frames[:i]
	}
	inPoll := len(called) > 0 && called[len(called)-1].Calls(pollFunction)
	forGrace := a != nil && a.set.op.kind == catalog.KindQuiesce
	switch {
	case slices.ContainsFunc(called, stack.Frame.Allocates): // it is helping the collector, or waiting to
	case forGrace && stateIn(frames) != StateRunnable:
		l.cause = CauseWaiting
	case a != nil && !forGrace && inPoll && !inCritical(frames) && !a.worker.inNestedRun(frames):
		l.cause = CauseNotScheduled // it would arrive if it could run
	case slices.ContainsFunc(called, stack.Frame.Waits):
		l.cause = CauseBlocked
	}
	return l
}

// inNestedRun reports whether the worker's stack is inside a nested Run, whose polls are another worker's.
func (w *Worker) inNestedRun(frames []stack.Frame) bool {
	runs := stack.Count(frames, runFunction)
	return runs > 1 || runs == 1 && !w.transient
}

// probeRunQueue learns what a stack cannot show: whether late workers had the chance to run. It goes to
// the back of Go's run queue twice. When it returns, every goroutine that was runnable has had a turn.
func (set *waitSet) probeRunQueue() {
	set.estimateRunQueueDelay()
	runtime.Gosched()
	runtime.Gosched()
	set.probeReturned.Store(int64(set.now()))
}

// goTurn is how long Go lets a goroutine run while others wait, unless the machine is overloaded.
const goTurn = 20 * time.Millisecond

// estimateRunQueueDelay notes, once, how long the runnable goroutines could keep a worker from running. It
// allows two turns for all but the first, or on a busy machine a worker that never ran would be called computing.
func (set *waitSet) estimateRunQueueDelay() {
	if runnable, ok := gostats.Runnable(); ok && runnable > 1 {
		turns := time.Duration(2*(runnable-1) - 1)
		set.runQueueDelay.CompareAndSwap(0, int64(goTurn*turns/time.Duration(runtime.GOMAXPROCS(0))))
	}
}

// A late worker cannot be asked for its stack, so the stack is taken from a goroutine profile, in which
// the worker's label finds it. A profile is costly. So profiles are taken at a limited rate, each serves
// every request made since the last, and they are taken on a timer's goroutine so that no deadline waits.

const (
	// Resting 20 times as long as a capture took keeps captures under 5% of one
	// processor. One that took more than 30 µs a goroutine was mostly waiting to run.
	captureRest      = 20
	costPerGoroutine = 30 * time.Microsecond
	minCaptureRest   = 20 * time.Millisecond
	maxCaptureRest   = 10 * time.Second
)

// A stackCapturer takes a synchronizer's goroutine profiles.
type stackCapturer struct {
	mu       sync.Mutex
	busy     bool      // a timer is set, or its function is running
	next     time.Time // no profile is taken before then
	requests []captureRequest
}

// A captureRequest asks for the next profile. Its functions are called in order, on one goroutine.
type captureRequest struct {
	prepare   func() (needed bool) // just before the profile; if it is not needed, the others are not called
	onTaken   func()               // as soon as the profile's instant is known to have passed
	onProfile func(*label.Snapshot)
}

func (c *stackCapturer) request(r captureRequest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests = append(c.requests, r)
	c.schedule()
}

// schedule sets the timer if there are requests. It needs mu.
func (c *stackCapturer) schedule() {
	if !c.busy && len(c.requests) > 0 {
		c.busy = true
		time.AfterFunc(time.Until(c.next), c.capture)
	}
}

func (c *stackCapturer) capture() {
	c.mu.Lock()
	requests := c.requests
	c.requests = nil
	c.mu.Unlock()

	requests = slices.DeleteFunc(requests, func(r captureRequest) bool { return !r.prepare() })
	var rest time.Duration
	if len(requests) > 0 {
		start := time.Now()
		snapshot := label.Take(func() {
			for _, r := range requests {
				r.onTaken()
			}
		})
		for _, r := range requests {
			r.onProfile(snapshot)
		}
		cost := min(time.Since(start), time.Duration(runtime.NumGoroutine())*costPerGoroutine)
		rest = min(max(captureRest*cost, minCaptureRest), maxCaptureRest)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy, c.next = false, time.Now().Add(rest)
	c.schedule()
}

// captureDelay is how long to wait before capturing late workers' stacks when only
// an error would show them. Most waits end by then.
func (op *operation) captureDelay() time.Duration {
	return min(time.Until(op.deadline)/2, 50*time.Millisecond)
}

// watchStragglers is for a handshake or a Quiesce that has to wait. It publishes the
// set, and prepares to explain the late workers in case the wait fails.
func (set *waitSet) watchStragglers() {
	set.publish()
	wait := set.op.captureDelay()
	set.after(wait/2, set.probeRunQueue)
	set.after(wait, set.captureStacks)
}

// captureStacks asks for the stacks of the workers that delay the operation and have none yet.
func (set *waitSet) captureStacks() { set.captureStacksThen(func() {}) }

// captureStacksThen is captureStacks, and calls done afterwards unless no stack was needed.
func (set *waitSet) captureStacksThen(done func()) {
	var late []delay
	set.op.s.capturer.request(captureRequest{
		prepare: func() bool {
			if !set.ended() {
				late = set.delays(func(d delay) bool { return d.delaysOperation() && !d.hasStack() })
			}
			if len(late) > 0 {
				set.estimateRunQueueDelay() // the probe may itself be waiting to start
			}
			return len(late) > 0
		},
		// A worker that has arrived by now may have done so before the instant of the profile.
		onTaken: func() {
			late = slices.DeleteFunc(late, func(d delay) bool { return !d.delayAt(set.now()).delaysOperation() })
		},
		onProfile: func(snapshot *label.Snapshot) {
			judged := map[*stack.Stack]*lateStack{} // thousands of workers may have one stack
			for _, d := range late {
				found := d.worker.stackIn(snapshot)
				if found != nil && judged[found] == nil {
					judged[found] = newLateStack(found, d.arrival)
				}
				if found != nil {
					d.lateStack.Store(judged[found])
				}
			}
			done()
		},
	})
}
