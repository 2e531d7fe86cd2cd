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

// claim is the portable twin of pinning: it takes a free index. Those past the number of
// processors are reached only while the users of the others are preempted.
func claim() int {
	i, ok := recent.Get().(*index)
	if ok && i.taken.CompareAndSwap(false, true) {
		return i.n
	}
	for n := range indexes {
		i = &indexes[n]
		if !i.taken.Load() && i.taken.CompareAndSwap(false, true) {
			i.n = n
			return n
		}
	}
	return Max
}

// release gives back what claim returned.
func release(n int) {
	if n < Max {
		indexes[n].taken.Store(false)
		recent.Put(&indexes[n])
	}
}
