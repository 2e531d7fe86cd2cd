package catalog

import (
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// The events of operations and workers. docs/events.md describes each field.
var (
	Begin     = define[BeginFields]("safepoint.begin", event.Stop, event.Setting{})
	Sync      = define[SyncFields]("safepoint.sync", event.Stop, event.Setting{})
	Straggler = define[StragglerFields]("safepoint.straggler", event.Stop, event.Setting{})
	Operation = define[OperationFields]("vm.operation", event.Stop, event.Setting{})
	End       = define[EndFields]("safepoint.end", event.Stop, event.Setting{})
	Stall     = define[StallFields]("safepoint.stall", event.Stop, event.Setting{})
	Pause     = define[PauseFields]("worker.pause", event.Pause, event.Setting{})
	Block     = define[BlockFields]("worker.block", event.Wait, event.Setting{Threshold: time.Millisecond})
)

// The kinds of operation.
const (
	KindStop         = "stop"
	KindHandshake    = "handshake"
	KindHandshakeAll = "handshake_all"
	KindQuiesce      = "quiesce"
)

// The outcomes of a stop's wait for its workers.
const (
	OutcomeStopped   = "stopped"
	OutcomeTimeout   = "timeout"
	OutcomeCancelled = "cancelled"
)

// BeginFields covers first arming until all are stopped, or the stop is given up.
type BeginFields struct {
	SafepointID  uint64
	Operation    string
	Workers      int // that were inside, or had been since the last stop
	Running      int // at the first attempt
	Attempts     int // also the number of safepoint.sync events
	Stragglers   int // the number of safepoint.straggler events
	LastToArrive string
	Outcome      string
}

// SyncFields covers one attempt.
type SyncFields struct {
	SafepointID uint64
	Operation   string
	Attempt     int
	Running     int
	Late        int
}

// StragglerFields covers arming until a late worker arrives or is given up.
type StragglerFields struct {
	SafepointID uint64
	Operation   string
	Worker      string
	WorkerID    uint64
	Cause       string
	Where       string       // the user's innermost frame in Stack
	Stack       *stack.Stack // while it was late
	Poll        string       // the safe point it reached, if any
}

// OperationFields covers an operation of any kind.
type OperationFields struct {
	SafepointID uint64 // 0 if nothing was stopped
	Operation   string
	Kind        string
	QueueWait   time.Duration
	Caller      string
	Error       string
	ErrorType   string // an outcome for a wait that failed, else the error's Go type
}

// EndFields covers the release until the last held worker runs again.
type EndFields struct {
	SafepointID uint64
	Operation   string
	Released    int
}

// StallFields covers the wait of an operation that missed its deadline, or the time so
// far of a stop's function that overran it.
type StallFields struct {
	Operation string
	Kind      string
	Error     string
	Stack     *stack.Stack // of the first straggler, or the function
}

// PauseFields covers one hold of one worker.
type PauseFields struct {
	SafepointID uint64
	Operation   string
	Worker      string
	WorkerID    uint64
	Attempt     int
	Straggler   string
}

// BlockFields covers a declared wait.
type BlockFields struct {
	Worker   string
	WorkerID uint64
	On       string
}
