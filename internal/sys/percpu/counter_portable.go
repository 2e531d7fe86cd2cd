//go:build !amd64 || purego || race

package percpu

import "sync/atomic"

// A Counter has one writer at a time and any number of readers. A reader that
// sees a value also sees what the writer did before storing it.
type Counter = atomic.Uint64
