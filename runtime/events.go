package runtime

import (
	"fmt"

	"github.com/fermata-go/fermata/internal/builtin"
	"github.com/fermata-go/fermata/internal/clock"
	"github.com/fermata-go/fermata/internal/label"
	"github.com/fermata-go/fermata/internal/meter"
	"github.com/fermata-go/fermata/internal/stack"
)

// emitQueue records the wait that ended with the current slice's start.
func (r *runner) emitQueue() {
	end := r.sliceStart
	meter.QueueWait.Observe(meter.Key{}, end-r.queuedAt)
	if builtin.TaskQueue.Wants(end - r.queuedAt) {
		t := r.task
		fields := builtin.TaskQueueFields{Worker: t.name, WorkerID: r.workerID, Group: t.group.name, Labels: label.Text(t.Labels())}
		if p := synchronizer.LastPause(r.rt.Synchronizer); p != nil && min(p.End, end)-max(p.Start, r.queuedAt) > (end-r.queuedAt)/10 {
			fields.SafepointID, fields.Operation, fields.Straggler = p.SafepointID, p.Operation, p.Straggler
		}
		builtin.TaskQueue.Emit(t.ctx, r.queuedAt, end, fields)
	}
}

// emitRun records a task's life. For one that ran it comes just before the end, so
// that whoever waited for the task can flush the event.
func (t *Task) emitRun(workerID uint64, err error, now clock.Ticks) {
	if !builtin.TaskRun.Wants(now - t.accepted) {
		return
	}
	times := t.Times()
	fields := builtin.TaskRunFields{
		Worker: t.name, WorkerID: workerID, Group: t.group.name, Labels: label.Text(t.Labels()),
		Run: times.Run, Queued: times.Queued, Blocked: times.Blocked, Paused: times.Paused,
	}
	if err != nil {
		fields.Error = err.Error()
	}
	builtin.TaskRun.Emit(t.ctx, t.accepted, now, fields)
}

// emitPanic records the panic that the runner's goroutine has just recovered.
func (r *runner) emitPanic(value any) {
	t, now := r.task, clock.Now()
	builtin.TaskPanic.Emit(t.ctx, now, now, builtin.TaskPanicFields{
		Worker: t.name, WorkerID: r.workerID, Group: t.group.name, Error: fmt.Sprint(value), Stack: stack.Here(),
	})
}
