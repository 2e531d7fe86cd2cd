package runtime

import (
	"fmt"
	"runtime/trace"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/goroutine"
	"github.com/fermata-go/fermata/internal/sys/label"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// emitQueue records the wait that ended with the current slice's start.
func (r *runner) emitQueue() {
	end := r.sliceStart
	stats.QueueWait.Observe(stats.Key{}, end-r.queuedAt)
	t := r.task
	p := synchronizer.LastPause(r.rt.Synchronizer)
	paused := p != nil && min(p.End, end)-max(p.Start, r.queuedAt) > (end-r.queuedAt)/10
	if paused {
		catalog.NotePause(t.ctx)
	}
	if catalog.TaskQueue.Wants(end - r.queuedAt) {
		fields := catalog.TaskQueueFields{Worker: t.name, WorkerID: r.workerID, Group: t.group.name, Labels: label.Text(t.Labels())}
		if paused {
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
	if workerID != 0 && trace.IsEnabled() {
		fields.Goroutine = goroutine.ID()
	}
	if err != nil {
		fields.Error = err.Error()
	}
	catalog.TaskRun.Emit(t.ctx, t.accepted, now, fields)
}

// emitPanic records the panic that the runner's goroutine has just recovered.
func (r *runner) emitPanic(value any) {
	t := r.task
	catalog.TaskPanic.EmitNow(t.ctx, catalog.TaskPanicFields{
		Worker: t.name, WorkerID: r.workerID, Group: t.group.name, Error: fmt.Sprint(value), Stack: stack.Here(),
	})
}

func init() {
	catalog.InProgressReporters = append(catalog.InProgressReporters, func(report catalog.ReportInProgress) {
		for rt := range runtimes.All() {
			rt.reportOpenTasks(report)
		}
	})
}

func (rt *Runtime) reportOpenTasks(report catalog.ReportInProgress) {
	var open []catalog.Open
	for _, t := range rt.Tasks() {
		if state := t.State(); state != TaskDone {
			fields := catalog.InProgressFields{Name: t.name, State: state.String(), Worker: t.name}
			open = append(open, catalog.Open{Span: event.SpanIn(t.ctx).SpanContext(), Since: t.accepted, Fields: fields})
		}
	}
	report.Oldest(catalog.OpenTask, open)
}
