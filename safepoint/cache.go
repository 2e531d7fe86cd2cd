package safepoint

import (
	"github.com/fermata-go/fermata/internal/sys/percpu"
	"github.com/fermata-go/fermata/internal/text"
)

// A cache is the workers that Runs on one processor take first. They stay in it
// while in use, so a Run ends with one compare-and-swap wherever it then is.
// A sync.Pool would not do: it drops workers without taking them off their lists.
type cache struct {
	ways [4]*Worker
	next int // the way to replace
	_    [percpu.CacheLine - 40]byte
}

// takeWorker returns a worker with the given name, running if it had a permit and
// else fresh.
func (s *Synchronizer) takeWorker(name string) (w *Worker, admitted bool) {
	cpu := percpu.Pin()
	if uint(cpu) < percpu.Max && s.caches[cpu] != nil {
		for _, w := range &s.caches[cpu].ways {
			if w == nil || w.word.Load()&phaseMask != pooled {
				continue
			}
			// Only the holder of this index takes it out of pooled, and until then
			// nobody reads its name. A stop may still take its permit.
			w.rename(name)
			if admitted = w.word.CompareAndSwap(pooled|permit, running|permit); !admitted {
				for old := w.word.Load(); !w.word.CompareAndSwap(old, old&^phaseMask|fresh); {
					old = w.word.Load()
				}
			}
			percpu.Unpin(cpu)
			return w, admitted
		}
	}
	percpu.Unpin(cpu)
	w = s.takeSpare(&s.shards[cpu%len(s.shards)], name)
	s.putInCache(w)
	return w, false
}

func (s *Synchronizer) takeSpare(sh *shard, name string) *Worker {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	w := sh.spare.Front()
	if w == nil {
		w = s.newWorker(name, true)
		w.shard = sh
	}
	w.rename(name)
	w.word.Store(sh.file(w, fresh))
	return w
}

// putInCache makes room for w by evicting a worker, which most likely is in a long
// Run and would otherwise send every Run on this processor to the shard.
func (s *Synchronizer) putInCache(w *Worker) {
	cpu := percpu.Pin()
	if cpu < percpu.Max {
		if s.caches[cpu] == nil {
			s.caches[cpu] = new(cache)
		}
		c := s.caches[cpu]
		w, c.ways[c.next] = c.ways[c.next], w
		c.next = (c.next + 1) % len(c.ways)
	}
	percpu.Unpin(cpu)
	if w == nil {
		return
	}
	w.shard.mu.Lock()
	defer w.shard.mu.Unlock()
	if word := w.word.Or(uncached) | uncached; word&phaseMask == pooled {
		w.word.Store(w.shard.file(w, word&^permit))
	}
}

// rename gives a pooled worker the name of its next Run.
func (w *Worker) rename(name string) {
	if w.name != name {
		w.name = text.Copy(name)
	}
}
