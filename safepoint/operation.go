package safepoint

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"time"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/evidence"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/stack"
	"github.com/fermata-go/fermata/internal/text"
	"github.com/fermata-go/fermata/internal/wake"
)

// An operation is what the four kinds share: a name, a deadline and the vm.operation event.
// Only the requester's goroutine changes it.
type operation struct {
	s          *Synchronizer
	ctx        context.Context
	kind, name string
	caller     *stack.Stack
	deferred   bool // it is an AfterQuiesce

	requested      time.Time
	requestedTicks clock.Ticks
	deadline       time.Time
	ownDeadline    bool            // ctx has none, so the synchronizer's timeout applies
	limited        context.Context // made only once the requester has to wait
	cancel         context.CancelFunc

	start   clock.Ticks // of the vm.operation event
	queued  time.Duration
	outcome string // set once the wait has failed
	stalled bool   // a missed deadline has been reported
}

func (op *operation) init(ctx context.Context, s *Synchronizer, kind, name string) {
	s.mustNotBeZero()
	*op = operation{s: s, ctx: ctx, kind: kind, name: text.Copy(name), requested: time.Now(), start: clock.Now()}
	op.requestedTicks = op.start
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = op.requested.Add(s.config.timeout)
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

// limit returns a context that ends when the operation must stop waiting for workers.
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

// extendTimeout keeps d, spent in the user's function, from counting against the synchronizer's timeout.
func (op *operation) extendTimeout(d time.Duration) {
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

// sleepUntil waits for t, or until sooner is closed. It reports false if the operation's limit ends first.
func (op *operation) sleepUntil(t time.Time, sooner <-chan struct{}) bool {
	if t.IsZero() || wake.Closed(sooner) {
		return true
	}
	// An idle processor sleeps for a millisecond at least, so a short wait yields instead.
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

func outcomeOf(cause error) string {
	switch {
	case cause == nil:
		return catalog.OutcomeStopped
	case errors.Is(cause, context.DeadlineExceeded):
		return catalog.OutcomeTimeout
	}
	return catalog.OutcomeCancelled
}

// giveUp returns the error of an operation whose limit ended with cause. It reports a missed deadline.
func (op *operation) giveUp(cause error, stragglers []Straggler, behind string) *StallError {
	e := op.stallError(cause, stragglers, behind)
	op.outcome = outcomeOf(cause)
	op.stalled = op.outcome == catalog.OutcomeTimeout
	if op.stalled {
		op.s.report(e)
	}
	return e
}

func (op *operation) stallError(cause error, stragglers []Straggler, behind string) *StallError {
	return &StallError{
		Operation: op.name, Kind: op.kind, Waited: time.Since(op.requested),
		Stragglers: stragglers, Behind: behind, Err: cause,
	}
}

// errAbnormal stands in events for a function that did not return.
var errAbnormal error = panicError{}

type panicError struct{}

func (panicError) Error() string { return "the function panicked or exited its goroutine" }

// finish emits vm.operation, once the operation holds no worker. If the operation stalled or its function
// panicked, the process may be about to end, so finish waits until the events are on disk.
func (op *operation) finish(id uint64, end clock.Ticks, err error) {
	if op.stalled || err == errAbnormal { //nolint:errorlint // it is never wrapped, and err's methods are the user's code
		defer evidence.Save()
	} else {
		defer evidence.SaveIfPostponed()
	}
	op.stopTimer()
	if op.outcome == "" && !errors.Is(err, ErrNested) {
		stats.OperationTime.Observe(stats.Key{Operation: op.name, Kind: op.kind}, end-op.start)
	}
	if !catalog.Operation.Enabled() {
		return
	}
	fields := catalog.OperationFields{SafepointID: id, Operation: op.name, Kind: op.kind, QueueWait: op.queued, Caller: op.caller.Culprit()}
	if err != nil {
		fields.Error, fields.ErrorType = err.Error(), op.outcome
		if op.outcome == "" {
			fields.ErrorType = errorType(err)
		}
	}
	class := event.Stop
	if id == 0 { // other operations can come by the million, and must not push out the events of stops
		class = event.Wait
	}
	catalog.Operation.EmitAs(op.ctx, class, op.start, end, fields)
}

// The types that fmt.Errorf and errors.Join wrap an error in.
var (
	errorfType = reflect.TypeOf(fmt.Errorf("%w", errAbnormal))
	joinType   = reflect.TypeOf(errors.Join(errAbnormal))
)

// errorType returns the error.type that OpenTelemetry's Go conventions give err. That is what an
// ErrorType method in its chain says, or else the Go type of the error under any plain wrapping.
func errorType(err error) string {
	var named interface{ ErrorType() string }
	if errors.As(err, &named) && named.ErrorType() != "" {
		return named.ErrorType()
	}
	t := reflect.TypeOf(err)
	if t == errorfType && errors.Unwrap(err) != nil {
		return errorType(errors.Unwrap(err))
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok && t == joinType && len(joined.Unwrap()) == 1 {
		return errorType(joined.Unwrap()[0])
	}
	if t.PkgPath() == "" {
		return t.String()
	}
	return t.PkgPath() + "." + t.Name()
}
