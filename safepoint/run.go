package safepoint

import (
	"context"
	"fmt"

	"github.com/fermata-go/fermata/internal/sched"
	"github.com/fermata-go/fermata/internal/sys/label"
)

// Run calls fn inside a worker of its own, on the calling goroutine, and returns
// fn's error. It waits while a stop holds workers, and fails without calling fn if
// ctx ends first or already has.
//
// The worker leaves when fn returns, panics or exits. It is then reused, so nothing
// may keep it; one that came from Workers or a handshake is the exception.
func (s *Synchronizer) Run(ctx context.Context, name string, fn func(*Worker) error) error {
	return s.run(ctx, name, nil, false, fn)
}

func (s *Synchronizer) run(ctx context.Context, name string, task sched.Task, detached bool, fn func(*Worker) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w, admitted := s.takeWorker(name)
	if label.Naming.Load() > 0 {
		w.tag.Rename(w.name)
	} else {
		w.tag.Rename("")
	}
	if !w.tag.Fits(ctx) {
		w.tag.Fit(ctx)
	}
	w.tag.Wear()
	if task != nil {
		w.task, w.fuel, w.pace.batch = task, 0, 0
	}
	if !admitted {
		if err := w.admitRun(ctx, detached); err != nil {
			return err
		}
	}
	w.depth, w.ctx = 1, ctx
	defer w.leave(pooled)
	err := fn(w)
	if w.depth != 1 {
		panic(fmt.Sprintf("safepoint: Enter without a matching Leave, in Run %q", w.name))
	}
	return err
}

func (w *Worker) admitRun(ctx context.Context, detached bool) (err error) {
	if !detached {
		err = w.s.nested(ctx)
	}
	if err == nil {
		limit := ctx
		if w.task != nil {
			limit = taskContext{ctx, w.task}
		}
		w.leaveFresh()
		err = w.admit(ctx, limit)
	}
	if err != nil {
		w.tag.Remove(ctx)
		w.task = nil
		w.arrive(pooled)
	}
	return err
}
