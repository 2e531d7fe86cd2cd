package safepoint

import (
	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/sched/list"
	"github.com/fermata-go/fermata/internal/sys/percpu"
)

// maxSpare is how many workers a shard keeps for later Runs. It covers a service's
// usual number of requests in flight; the workers of a larger burst are let go.
const maxSpare = 256

// A shard is a share of a synchronizer's workers. Each open worker is on one list,
// so that an operation reads only those that can concern it.
type shard struct {
	mu     explore.Mutex
	active list.List[Worker] // running, or with a permit: a stop reads these
	parked list.List[Worker] // the others that are inside: a grace period reads these too
	idle   list.List[Worker] // the others, but for spares
	spare  list.List[Worker] // pooled, and in no processor's cache
	_      [percpu.CacheLine]byte
}

// file puts w on the list for word, and returns the word that it should have: a
// Run's worker that cannot be used again is closed. The caller holds mu.
func (sh *shard) file(w *Worker, word uint32) uint32 {
	phase := word & phaseMask
	switch {
	case phase == running || word&permit != 0:
		if !sh.active.Holds(&w.link) {
			sh.active.PushBack(&w.link)
		}
	case isInside(word):
		sh.parked.PushBack(&w.link)
	case phase == closed, phase == pooled && (word&seen != 0 || word&uncached != 0 && sh.spare.Len() >= maxSpare):
		w.link.Remove()
		return word&^phaseMask | closed
	case phase == pooled && word&uncached != 0:
		sh.spare.PushBack(&w.link)
	default:
		sh.idle.PushBack(&w.link)
	}
	return word
}

// flagIf sets flags in w's word if that satisfies ok, and reports whether it did.
// The caller holds the lock of w's shard.
func (w *Worker) flagIf(ok func(word uint32) bool, flags uint32) bool {
	for old := w.word.Load(); ok(old); old = w.word.Load() {
		explore.Yield()
		if w.word.CompareAndSwap(old, old|flags) {
			return true
		}
	}
	return false
}

// exposed returns the flag that a worker needs before it is handed to user code.
func (w *Worker) exposed() uint32 {
	if w.transient {
		return seen
	}
	return 0
}

// eachWorker calls fn, under the shard's lock, for each worker that may be alive.
func (s *Synchronizer) eachWorker(fn func(*Worker)) {
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		for _, l := range []*list.List[Worker]{&sh.active, &sh.parked, &sh.idle} {
			for w := range l.All() {
				if w != s.visitor {
					fn(w)
				}
			}
		}
		sh.mu.Unlock()
	}
}
