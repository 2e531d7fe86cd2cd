package runtime

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/fermata-go/fermata/safepoint"
)

const (
	// defaultSlice keeps a host's wait near a millisecond, at a cost of a few
	// microseconds per slice.
	defaultSlice = 500 * time.Microsecond
	// minSlice is about ten times that cost.
	minSlice = 50 * time.Microsecond

	defaultLoans      = 256
	defaultQueueLimit = 1_000_000
	maxWeight         = 1_000_000
)

type config struct {
	fixedSlots int // 0 follows GOMAXPROCS
	slice      time.Duration
	loanLimit  int
	onPanic    func(*PanicError)
	safepoint  []safepoint.Option
	group      []GroupOption
	readDemand func() demand // replaced by tests
}

func (c *config) slotsFor(processors int) int { return cmp.Or(c.fixedSlots, processors) }

// An Option configures a [Runtime]. One that is given a value it cannot use panics
// with a message that names it.
type Option func(*config)

func refuseUnless[T any](ok bool, option string, value T, want string) {
	if !ok {
		panic(fmt.Sprintf(prefix+"%s(%v): %s", option, value, want))
	}
}

// WithSlots sets how many tasks run at once. The default follows GOMAXPROCS.
func WithSlots(n int) Option {
	refuseUnless(n > 0, "WithSlots", n, "there must be at least one slot")
	return func(c *config) { c.fixedSlots = min(n, math.MaxInt/4) }
}

// WithSlice sets how long a task runs before it lets others. The default is 500 µs.
func WithSlice(d time.Duration) Option {
	refuseUnless(d >= minSlice, "WithSlice", d, "a slice must be at least "+minSlice.String())
	return func(c *config) { c.slice = min(d, 24*time.Hour) }
}

// WithLoans sets how many slots may be lent at once in place of those of stuck
// tasks. The default is 256, and 0 turns lending off.
func WithLoans(n int) Option {
	refuseUnless(n >= 0, "WithLoans", n, "the limit cannot be negative")
	return func(c *config) { c.loanLimit = n }
}

// OnPanic replaces the default report, an error through [log/slog], of a panic in a
// task started by Go. fn is called on the task's goroutine before Wait returns. To
// end the process instead, as a plain goroutine's panic would, panic in fn.
func OnPanic(fn func(*PanicError)) Option {
	refuseUnless(fn != nil, "OnPanic", "nil", "a panic must be reported somewhere")
	return func(c *config) { c.onPanic = fn }
}

func logPanic(e *PanicError) { slog.Error(e.Error(), "task", e.Task, "stack", e.Stack) }

// WithSafepoint configures the runtime's synchronizer.
func WithSafepoint(options ...safepoint.Option) Option {
	return func(c *config) { c.safepoint = append(c.safepoint, options...) }
}

// WithDefaultGroup configures the group of the tasks that the runtime's own Go and Run start.
func WithDefaultGroup(options ...GroupOption) Option {
	return func(c *config) { c.group = append(c.group, options...) }
}

type groupConfig struct{ weight, slotLimit, queueLimit int }

// A GroupOption configures a [Group]. One that is given a value it cannot use panics
// with a message that names it.
type GroupOption func(*groupConfig)

// WithWeight sets the group's share of the slots' time when groups compete. The default is 1.
func WithWeight(n int) GroupOption {
	refuseUnless(n > 0 && n <= maxWeight, "WithWeight", n, "a weight must be from 1 to a million")
	return func(c *groupConfig) { c.weight = n }
}

// WithSlotLimit sets how many slots the group's tasks may have at once, even when
// others are free. By default there is no limit.
func WithSlotLimit(n int) GroupOption {
	refuseUnless(n > 0, "WithSlotLimit", n, "the limit must be at least 1; Suspend stops a group")
	return func(c *groupConfig) { c.slotLimit = n }
}

// WithQueueLimit sets how many of the group's tasks may be waiting to start before
// more are refused with [ErrOverloaded]. The default is a million.
func WithQueueLimit(n int) GroupOption {
	refuseUnless(n > 0, "WithQueueLimit", n, "the limit must be at least 1")
	return func(c *groupConfig) { c.queueLimit = min(n, math.MaxInt/4) }
}
