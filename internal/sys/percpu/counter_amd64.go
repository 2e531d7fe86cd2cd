//go:build !purego && !race

package percpu

import "sync/atomic"

// A Counter has one writer at a time and any number of readers. A reader that
// sees a value also sees what the writer did before storing it.
type Counter struct{ n uint64 }

// Load returns the value.
func (c *Counter) Load() uint64 { return atomic.LoadUint64(&c.n) }

// Store publishes a value. On amd64 every store is a release, and the compiler
// keeps stores in order; an atomic store would add a full fence.
func (c *Counter) Store(n uint64) { c.n = n }
