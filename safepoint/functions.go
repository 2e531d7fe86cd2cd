package safepoint

import (
	"github.com/fermata-go/fermata/internal/event/evidence"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// The functions of this package that tell, when they are on a goroutine's stack, what the goroutine is doing.
var (
	runFunction      stack.Function // it is inside a Run
	stopFunction     stack.Function // it runs a stop's function
	visitFunction    stack.Function // it runs a handshake's callback
	pollFunction     stack.Function
	criticalFunction stack.Function
	functionStates   map[stack.Function]State // its worker is safe, and in this state
)

// They are set here because those functions refer to these variables.
func init() {
	runFunction = stack.FunctionOf((*Synchronizer).run)
	stopFunction = stack.FunctionOf((*watchdog).call)
	visitFunction = stack.FunctionOf((*handshake).visit)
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
