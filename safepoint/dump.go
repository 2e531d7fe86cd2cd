package safepoint

import (
	"fmt"
	"strings"

	"github.com/fermata-go/fermata/internal/event/evidence"
	"github.com/fermata-go/fermata/internal/sys/label"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// A Dump is the state and stack of every worker at one instant.
type Dump []WorkerDump

// A WorkerDump is one worker's part of a [Dump].
type WorkerDump struct {
	Name  string
	State State
	Stack string // empty if it is outside, or it is not certain which goroutine is its
}

// Dump returns a thread dump. It needs no safe point, so it answers during a pause
// and shows a worker that is stuck. It costs a goroutine profile.
//
// The stacks are all of one instant, and a worker's state is read from its stack,
// so the two agree. A worker with no stack has the state that it had just before.
// Workers that begin during the call may be missing.
func (s *Synchronizer) Dump() Dump {
	workers := s.Workers()
	dump := make(Dump, len(workers))
	inside := make([]bool, len(workers))
	for i, w := range workers {
		dump[i], inside[i] = WorkerDump{Name: w.Name(), State: w.State()}, isInside(w.word.Load())
	}
	snapshot := label.Take(func() {})
	for i, w := range workers {
		// A goroutine that has the label of a worker that is outside only inherited it.
		if found := w.stackIn(snapshot); found != nil && inside[i] && isInside(w.word.Load()) {
			dump[i].State, dump[i].Stack = stateIn(found.Frames()), found.Trimmed(stack.TrimScheduler).String()
		}
	}
	return dump
}

// stackIn returns the stack of w's goroutine, or nil if it is not certain which one that is.
func (w *Worker) stackIn(snapshot *label.Snapshot) *stack.Stack {
	switch {
	case w.transient:
		return snapshot.Stack(w.tag.ID, runFunction)
	case w == w.s.visitor:
		return snapshot.Stack(w.tag.ID, visitFunction)
	}
	return snapshot.Stack(w.tag.ID, w.root.Load().Root())
}

// The functions of this package that tell, when they are on a goroutine's stack, what the goroutine is doing.
var (
	runFunction      stack.Function // it is inside a Run
	stopFunction     stack.Function // it runs a stop's function
	visitFunction    stack.Function // it runs a handshake's callback
	pollFunction     stack.Function
	criticalFunction stack.Function
	functionStates   map[stack.Function]State // its worker is safe, and in this state
)

// An initializer would be a cycle, because those functions refer to these variables.
func init() {
	runFunction = stack.FunctionOf((*Synchronizer).run)
	stopFunction = stack.FunctionOf((*stop).callWatched)
	visitFunction = stack.FunctionOf((*handshake).runCallback)
	pollFunction = stack.FunctionOf((*Worker).Poll)
	criticalFunction = stack.FunctionOf((*Worker).Critical)
	functionStates = map[stack.Function]State{
		stack.FunctionOf((*Worker).admit):    StateWaiting,
		stack.FunctionOf((*Worker).endWait):  StateWaiting,
		stack.FunctionOf((*Worker).pause):    StateWaiting,
		stack.FunctionOf((*Worker).Blocking): StateWaiting,
		stack.FunctionOf((*Worker).Sleep):    StateTimedWaiting,
		stack.FunctionOf((*Worker).contend):  StateBlocked,
	}
	evidence.Pauses = []stack.Function{stopFunction, visitFunction}
}

// stateIn reads a worker's state from the innermost of this package's frames that tells it.
func stateIn(frames []stack.Frame) State {
	for i, f := range frames {
		if f.Calls(runFunction) {
			break
		}
		state, ok := functionStates[stack.Function(f.Function)]
		if ok && !inCritical(frames[i:]) {
			return state
		}
	}
	return StateRunnable
}

func inCritical(frames []stack.Frame) bool { return stack.Count(frames, criticalFunction) > 0 }

// String returns the dump as text, a paragraph to a worker.
func (d Dump) String() string {
	var b strings.Builder
	for _, w := range d {
		fmt.Fprintf(&b, "worker %q [%v]:\n%s\n", w.Name, w.State, w.Stack)
	}
	return b.String()
}
