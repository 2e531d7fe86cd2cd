package safepoint

import (
	"context"
	"errors"
	"runtime"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/evidence"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/stack"
	"github.com/fermata-go/fermata/internal/text"
	"github.com/fermata-go/fermata/internal/wake"
)

// An operation is what the four kinds share: a name, a deadline and a report.
// It belongs to the requester's goroutine.
type operation struct {
	s          *Synchronizer
	ctx        context.Context
	kind, name string
	caller     *stack.Stack

	requested   time.Time
	deadline    time.Time
	ownDeadline bool            // ctx has none, so the synchronizer's timeout applies
	limited     context.Context // made only once the requester has to wait
	cancel      context.CancelFunc

	start   clock.Ticks // of the operation proper
	queued  time.Duration
	outcome string // set once the wait has failed
	stalled bool   // it has been reported to have missed its deadline
}

func (op *operation) init(ctx context.Context, s *Synchronizer, kind, name string) {
	*op = operation{s: s, ctx: ctx, kind: kind, name: text.Copy(name), requested: time.Now(), start: clock.Now()}
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = op.requested.Add(s.timeout)
	}
	op.deadline, op.ownDeadline = deadline, !ok
	if catalog.Operation.Enabled() {
		op.caller = stack.Here()
	}
}

// refusal returns why the operation must not even begin, or nil.
func (op *operation) refusal() error {
	if err := op.s.nested(op.ctx); err != nil {
		return err
	}
	if err := op.ctx.Err(); err != nil {
		op.outcome = outcomeOf(err)
		return &StallError{Operation: op.name, Kind: op.kind, Err: err}
	}
	return nil
}

// limit returns the context whose end is the end of the wait for workers.
func (op *operation) limit() context.Context {
	if !op.ownDeadline {
		return op.ctx
	}
	if op.limited == nil {
		op.limited, op.cancel = context.WithDeadline(op.ctx, op.deadline)
	}
	return op.limited
}

// expired returns the limit's error without making a timer. It reads the clock
// because timers are late on busy processors.
func (op *operation) expired() error {
	if err := op.ctx.Err(); err != nil {
		return err
	}
	if time.Until(op.deadline) <= 0 {
		return context.DeadlineExceeded
	}
	return nil
}

// excuse keeps d, spent in the user's function, from counting against the timeout.
func (op *operation) excuse(d time.Duration) {
	if op.ownDeadline {
		op.deadline = op.deadline.Add(d)
		op.stopTimer()
	}
}

func (op *operation) stopTimer() {
	if op.cancel != nil {
		op.cancel()
		op.limited, op.cancel = nil, nil
	}
}

// captureDelay is how long to wait before looking at late workers' stacks when only
// an error would show them: most waits end by then, and a look is not free.
func (op *operation) captureDelay() time.Duration {
	return min(time.Until(op.deadline)/2, 50*time.Millisecond)
}

func outcomeOf(cause error) string {
	switch {
	case cause == nil:
		return catalog.OutcomeStopped
	case errors.Is(cause, context.DeadlineExceeded):
		return catalog.OutcomeTimeout
	}
	return catalog.OutcomeCancelled
}

// stall ends a wait that failed with err.
func (op *operation) stall(err error, stragglers []Straggler, behind string) *StallError {
	op.outcome = outcomeOf(err)
	op.stalled = op.outcome == catalog.OutcomeTimeout
	return op.complain(err, stragglers, behind)
}

// complain describes a wait, and reports it if it has missed a deadline.
func (op *operation) complain(err error, stragglers []Straggler, behind string) *StallError {
	e := &StallError{
		Operation: op.name, Kind: op.kind, Waited: time.Since(op.requested),
		Stragglers: stragglers, Behind: behind, Err: err,
	}
	if errors.Is(err, context.DeadlineExceeded) {
		op.s.report(e)
	}
	return e
}

// errAbnormal stands in events for a function that did not return.
var errAbnormal error = panicError{}

type panicError struct{}

func (panicError) Error() string { return "the function panicked or exited its goroutine" }

func (op *operation) meterKey() stats.Key { return stats.Key{Operation: op.name, Kind: op.kind} }

// finish emits vm.operation, once the operation holds nobody. If the operation stalled or its function
// panicked, the process may be about to end, so finish waits until the events are on disk.
func (op *operation) finish(id uint64, end clock.Ticks, err error) {
	if op.stalled || err == errAbnormal { //nolint:errorlint // it is never wrapped, and err's methods are the user's code
		defer evidence.Save()
	} else {
		defer evidence.SaveIfPostponed()
	}
	op.stopTimer()
	if op.outcome == "" && !errors.Is(err, ErrNested) {
		stats.OperationTime.Observe(op.meterKey(), end-op.start)
	}
	if !catalog.Operation.Enabled() {
		return
	}
	fields := catalog.OperationFields{SafepointID: id, Operation: op.name, Kind: op.kind, QueueWait: op.queued, Caller: op.caller.Culprit()}
	if err != nil {
		fields.Error, fields.ErrorType = err.Error(), op.outcome
		if op.outcome == "" {
			fields.ErrorType = semconv.ErrorType(err).Value.AsString()
		}
	}
	class := event.Stop
	if id == 0 { // these can come by the million, and must not push out the events of stops
		class = event.Wait
	}
	catalog.Operation.EmitAs(op.ctx, class, op.start, end, fields)
}

// sleepUntil waits for t or until sooner is closed, or reports false at the operation's deadline.
func (op *operation) sleepUntil(t time.Time, sooner <-chan struct{}) bool {
	if t.IsZero() || wake.Closed(sooner) {
		return true
	}
	// An idle P sleeps for a millisecond at least, so a short wait yields instead.
	left := time.Until(t)
	for i := 0; i < 500 && 0 < left && left < 100*time.Microsecond; i++ {
		runtime.Gosched()
		left = time.Until(t)
	}
	if left <= 0 {
		return true
	}
	timer := time.NewTimer(left)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-sooner:
	case <-op.limit().Done():
		return false
	}
	return true
}
