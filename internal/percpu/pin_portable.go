//go:build purego || race

// The race detector cannot see the ordering that a P gives, so it gets this twin too.

package percpu

import (
	"math/rand/v2"
	"runtime"
	"sync/atomic"
)

var (
	spread = uint32(min(runtime.NumCPU(), Max))
	taken  [Max]struct {
		atomic.Bool
		_ [CacheLine - 4]byte
	}
)

// Pin claims a free index. Those past the number of processors are reached only
// while holders of the others are preempted.
func Pin() int {
	start := int(rand.Uint32N(spread))
	for n := range Max {
		if i := (start + n) % Max; !taken[i].Load() && taken[i].CompareAndSwap(false, true) {
			return i
		}
	}
	return Max
}

// Unpin gives back what Pin returned.
func Unpin(i int) {
	if i < Max {
		taken[i].Store(false)
	}
}
