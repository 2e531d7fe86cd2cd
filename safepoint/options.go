package safepoint

import (
	"fmt"
	"time"
)

// The defaults. A first patience of 2 ms is two periods of Go's timers, which is
// the least that can be kept; five doublings cover a thread that the kernel
// descheduled.
const (
	defaultPatience      = 2 * time.Millisecond
	defaultPatienceLimit = 64 * time.Millisecond
	defaultTimeout       = 10 * time.Second
)

type config struct {
	patience, patienceLimit time.Duration
	timeout                 time.Duration
	onStall                 func(*StallError)
}

// An Option configures a [Synchronizer]. One that is given a value it cannot use
// panics with a message that names it.
type Option func(*config)

func newConfig(options []Option) config {
	c := config{defaultPatience, defaultPatienceLimit, defaultTimeout, logStall}
	for _, option := range options {
		option(&c)
	}
	return c
}

// WithPatience sets how long a stop's first attempt holds punctual workers while
// it waits for late ones, and the limit that later attempts double up to.
// The defaults are 2 ms and 64 ms.
func WithPatience(first, limit time.Duration) Option {
	if first <= 0 || limit < first {
		panic(fmt.Sprintf("safepoint: WithPatience(%v, %v): the first must be positive, and the limit no less", first, limit))
	}
	// A year is as good as for ever, and leaves room for arithmetic.
	const year = 365 * 24 * time.Hour
	return func(c *config) { c.patience, c.patienceLimit = min(first, year), min(limit, year) }
}

// WithTimeout sets how long an operation waits for workers when its context has no
// deadline, and how long a stop's function runs before it is reported. The default is 10 s.
func WithTimeout(d time.Duration) Option {
	if d <= 0 {
		panic(fmt.Sprintf("safepoint: WithTimeout(%v): the timeout must be positive", d))
	}
	return func(c *config) { c.timeout = d }
}

// OnStall replaces the default report, a warning through [log/slog], of an
// operation that missed its deadline or a stop's function that overran it.
//
// fn is called for one report at a time, on a goroutine that nothing waits for.
// If it falls 64 reports behind, further ones are left out.
func OnStall(fn func(*StallError)) Option {
	if fn == nil {
		panic("safepoint: OnStall(nil): pass a function that does nothing to silence reports")
	}
	return func(c *config) { c.onStall = fn }
}
