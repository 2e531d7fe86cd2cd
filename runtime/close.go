package runtime

import (
	"context"
	"slices"

	"github.com/fermata-go/fermata/internal/event/evidence"
	"github.com/fermata-go/fermata/internal/sys/clock"
)

// Close refuses new tasks, resumes suspended ones, and waits for all to end. If ctx
// ends first it cancels the rest with [ErrClosed] as the cause, and returns a
// [*CloseError] without waiting for them. It may be called more than once, but not by
// a task, which would wait for itself. The synchronizer stays usable.
func (rt *Runtime) Close(ctx context.Context) error {
	rt.mustBeMade()
	if err := synchronizer.Nested(rt.Synchronizer, ctx); err != nil {
		return err
	}
	select {
	case <-rt.beginClose():
		return nil
	case <-ctx.Done():
	}
	tasks := rt.Tasks()
	if len(tasks) == 0 {
		return nil
	}
	e := &CloseError{Tasks: make([]string, len(tasks)), Err: ctx.Err()}
	for i, t := range tasks {
		e.Tasks[i] = t.name
	}
	cancelAll(tasks, ErrClosed)
	evidence.Save()
	return e
}

// cancelAll goes from last to first, so that a running task's end starts no queued one.
func cancelAll(tasks []*Task, cause error) {
	for _, t := range slices.Backward(tasks) {
		t.Cancel(cause)
	}
}

func (rt *Runtime) beginClose() <-chan struct{} {
	rt.mu.Lock()
	defer rt.unlock()
	if rt.drained != nil {
		return rt.drained
	}
	rt.drained = make(chan struct{})
	for g := range rt.groups.All() {
		g.suspended = false
		rt.updateReady(g)
	}
	for _, t := range rt.appendUnqueued(nil) {
		t.resume()
	}
	rt.dispatch(clock.Now(), nil)
	rt.finishClose()
	return rt.drained
}

// finishClose is called whenever Close begins or a task ends. It needs rt.mu.
func (rt *Runtime) finishClose() {
	if rt.drained != nil && rt.live == 0 {
		rt.stopMonitor()
		close(rt.drained)
	}
}
