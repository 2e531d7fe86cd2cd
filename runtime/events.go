package runtime

import (
	"fmt"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/label"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// emitQueue records the wait that ended with the current slice's start.
func (r *runner) emitQueue() {
	end := r.sliceStart
	stats.QueueWait.Observe(stats.Key{}, end-r.queuedAt)
	if catalog.TaskQueue.Wants(end - r.queuedAt) {
		t := r.task
		fields := catalog.TaskQueueFields{Worker: t.name, WorkerID: r.workerID, Group: t.group.name, Labels: label.Text(t.Labels())}
		if p := synchronizer.LastPause(r.rt.Synchronizer); p != nil && min(p.End, end)-max(p.Start, r.queuedAt) > (end-r.queuedAt)/10 {
			fields.SafepointID, fields.Operation, fields.Straggler = p.SafepointID, p.Operation, p.Straggler
		}
		catalog.TaskQueue.Emit(t.ctx, r.queuedAt, end, fields)
	}
}

// emitRun records a task's life. For one that ran it comes just before the end, so
// that whoever waited for the task can flush the event.
func (t *Task) emitRun(workerID uint64, err error, now clock.Ticks) {
	if !catalog.TaskRun.Wants(now - t.accepted) {
		return
	}
	times := t.Times()
	fields := catalog.TaskRunFields{
		Worker: t.name, WorkerID: workerID, Group: t.group.name, Labels: label.Text(t.Labels()),
		Run: times.Run, Queued: times.Queued, Blocked: times.Blocked, Paused: times.Paused,
	}
	if err != nil {
		fields.Error = err.Error()
	}
	catalog.TaskRun.Emit(t.ctx, t.accepted, now, fields)
}

// emitPanic records the panic that the runner's goroutine has just recovered.
func (r *runner) emitPanic(value any) {
	t, now := r.task, clock.Now()
	catalog.TaskPanic.Emit(t.ctx, now, now, catalog.TaskPanicFields{
		Worker: t.name, WorkerID: r.workerID, Group: t.group.name, Error: fmt.Sprint(value), Stack: stack.Here(),
	})
}
