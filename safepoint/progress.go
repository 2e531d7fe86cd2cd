package safepoint

import (
	"context"
	"strings"
	"sync"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/clock"
)

// This file tells a dump which waits and operations have yet to end.

func init() {
	catalog.InProgressReporters = append(catalog.InProgressReporters, func(report catalog.ReportInProgress) {
		for s := range synchronizers.All() {
			s.reportOpenWaits(report)
			s.reportOpenOperations(report)
		}
	})
}

// An openWait is the declared wait or the pause that a worker is in, while a recorder wants to know.
type openWait struct {
	mu    sync.Mutex
	ctx   context.Context // nil if there is none
	since clock.Ticks
	what  string
	state string
	id    uint64 // the worker's, which changes from one Run to the next
}

// noteWait reports whether forgetWait must be called when the wait ends.
func (w *Worker) noteWait(ctx context.Context, what, state string, since clock.Ticks) (noted bool) {
	if !catalog.InProgress.Enabled() {
		return false
	}
	o := &w.openWait
	o.mu.Lock()
	o.ctx, o.since, o.what, o.state, o.id = ctx, since, what, state, w.id()
	o.mu.Unlock()
	return true
}

func (w *Worker) forgetWait() {
	w.openWait.mu.Lock()
	w.openWait.ctx = nil
	w.openWait.mu.Unlock()
}

func (s *Synchronizer) reportOpenWaits(report catalog.ReportInProgress) {
	var workers []*Worker
	s.eachWorker(func(w *Worker) { workers = append(workers, w) })
	var open []catalog.Open
	for _, w := range workers {
		o := &w.openWait
		o.mu.Lock()
		if o.ctx != nil { // it is read under the lock, since its owner may reuse it once the wait is over
			fields := catalog.InProgressFields{Name: o.what, State: o.state, Worker: w.Name(), WorkerID: o.id}
			open = append(open, catalog.Open{Span: event.SpanIn(o.ctx).SpanContext(), Since: o.since, Fields: fields})
		}
		o.mu.Unlock()
	}
	report.Oldest(catalog.OpenWait, open)
}

func (s *Synchronizer) reportOpenOperations(report catalog.ReportInProgress) {
	var open []catalog.Open
	s.eachOperation(func(set *waitSet, phase string) {
		if late := set.waitingFor(); len(late) > 0 {
			phase += ": " + strings.Join(late, ", ")
		}
		open = append(open, catalog.Open{
			Span: event.SpanIn(set.op.ctx).SpanContext(), Since: set.op.requestedTicks, Fields: catalog.InProgressFields{Name: set.op.name, State: phase},
		})
	})
	report.Oldest(catalog.OpenOperation, open)
}
