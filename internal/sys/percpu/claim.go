//go:build purego || race

// The race detector cannot see the ordering that a P gives, so it gets this twin too.

package percpu

import (
	"sync"
	"sync/atomic"
)

type index struct {
	taken atomic.Bool
	n     int // written once taken
	_     [CacheLine - 16]byte
}

var (
	indexes [Max]index
	// A pool gives back what this processor last put in, which is most likely in its cache.
	// It allocates once after each collection.
	recent sync.Pool
)

// Pin claims a free index. Those past the number of processors are reached only
// while holders of the others are preempted.
func Pin() int {
	if i, ok := recent.Get().(*index); ok && i.taken.CompareAndSwap(false, true) {
		return i.n
	}
	for n := range indexes {
		if i := &indexes[n]; !i.taken.Load() && i.taken.CompareAndSwap(false, true) {
			i.n = n
			return n
		}
	}
	return Max
}

// Unpin gives back what Pin returned.
func Unpin(n int) {
	if n < Max {
		indexes[n].taken.Store(false)
		recent.Put(&indexes[n])
	}
}
