package catalog

import (
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// The events of the scheduler.
var (
	TaskQueue = define[TaskQueueFields]("task.queue", event.Wait, event.Setting{Threshold: time.Millisecond})
	TaskRun   = define[TaskRunFields]("task.run", event.Wait, event.Setting{Threshold: time.Millisecond})
	TaskPanic = define[TaskPanicFields]("task.panic", event.Stop, event.Setting{})
)

// TaskQueueFields covers one wait for a run slot.
type TaskQueueFields struct {
	Worker   string
	WorkerID uint64
	Group    string
	Labels   string

	// The stop that held the slots for a tenth of the wait or more, if the last one did.
	SafepointID uint64
	Operation   string
	Straggler   string
}

// TaskRunFields covers a task from its acceptance to its end.
type TaskRunFields struct {
	Worker                       string
	WorkerID                     uint64 // 0 if it never ran
	Group                        string
	Labels                       string
	Run, Queued, Blocked, Paused time.Duration
	Error                        string
	Goroutine                    uint64 // that it ran on, if Go's tracer is running
}

// TaskPanicFields is the instant at which a task's panic reached the scheduler.
type TaskPanicFields struct {
	Worker   string
	WorkerID uint64
	Group    string
	Error    string // the value that it panicked with
	Stack    *stack.Stack
}
