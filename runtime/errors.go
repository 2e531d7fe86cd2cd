package runtime

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// prefix begins each error and panic. "runtime: " alone would look like Go's own.
const prefix = "fermata/runtime: "

var (
	// ErrClosed is returned for a task offered after Close, and is the cause of those
	// that Close cancels.
	ErrClosed = errors.New(prefix + "closed")
	// ErrOverloaded is returned for a task offered to a group whose queue is full.
	ErrOverloaded = errors.New(prefix + "the queue is full")

	errGoexit = errors.New(prefix + "the task called runtime.Goexit")
	errUnwind = errors.New(prefix + "the task panicked or called runtime.Goexit")
	errEnded  = errors.New(prefix + "the task that this context came from has ended")
)

// A PanicError is what Wait returns for a task that panicked.
type PanicError struct {
	Task  string
	Value any // as given to panic
	Stack string
}

func (e *PanicError) Error() string {
	return fmt.Sprintf(prefix+"task %q panicked: %v", e.Task, e.Value)
}

// Unwrap returns Value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// A CloseError names the tasks that had not ended by Close's deadline. They have been cancelled.
type CloseError struct {
	Tasks []string
	Err   error // the context's
}

func (e *CloseError) Error() string {
	const shown = 5
	var b strings.Builder
	fmt.Fprintf(&b, prefix+"Close cancelled %q", e.Tasks[:min(len(e.Tasks), shown)])
	if more := len(e.Tasks) - shown; more > 0 {
		fmt.Fprintf(&b, " and %d more", more)
	}
	fmt.Fprintf(&b, ": %v", e.Err)
	return b.String()
}

// Unwrap returns Err.
func (e *CloseError) Unwrap() error { return e.Err }

// withCause returns a context's error with the cause that it hides.
func withCause(err, cause error) error {
	if cause == nil || errors.Is(err, cause) {
		return err
	}
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// endOf returns why ctx has ended, or nil.
func endOf(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return withCause(err, context.Cause(ctx))
	}
	return nil
}

func isContextError(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}
